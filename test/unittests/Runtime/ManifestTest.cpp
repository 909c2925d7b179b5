//===- ManifestTest.cpp - Manifests as JSON -------------------------------===//

#include "Samples.h"

using namespace tilecore::runtime;

static auto parseWithReplacement(const std::string &from,
                                 const std::string &to) {
  std::string json = makeSampleManifest().toJson();
  json.replace(json.find(from), from.size(), to);
  return [=] { Manifest::fromJson(json); };
}

TEST(Manifest, RoundTripsThroughJson) {
  std::string json = makeSampleManifest().toJson();
  Manifest parsed = Manifest::fromJson(json);
  EXPECT_EQ(parsed.toJson(), json);
  EXPECT_EQ(parsed.launches[1].sharedBytes, 4096u);
  EXPECT_FALSE(parsed.launches[0].overlaps);
  EXPECT_TRUE(parsed.launches[1].overlaps);
  EXPECT_THAT(std::get<TensorMapRecipe>(parsed.launches[1].parameters[0]).box,
              testing::ElementsAre(64, 8));
}

TEST(Manifest, RoundTripsBinaryData) {
  Manifest manifest = makeSampleManifest();
  manifest.data = {"", std::string("\0\xff\"\n", 4)};
  std::string json = manifest.toJson();
  EXPECT_EQ(Manifest::fromJson(json).data, manifest.data);
  json.replace(json.find("00ff22"), 2, "0x");
  EXPECT_THAT([&] { Manifest::fromJson(json); },
              throwsError("must be pairs of hexadecimal digits"));
  appendExpr(manifest, Expr::Kind::Data, 2);
  EXPECT_THAT([&] { manifest.verify(); },
              throwsError("data index 2 must be in [0, 2)"));
}

TEST(Manifest, LoadsDataThatItDoesNotEmbed) {
  Manifest manifest = makeSampleManifest();
  manifest.data = {"abc", "", std::string("\0\xff", 2)};
  std::string json = manifest.toJson(/*embedsData=*/false);
  EXPECT_EQ(Manifest::fromJson(json, manifest.joinData()).data, manifest.data);
  EXPECT_THAT([&] { Manifest::fromJson(json); },
              throwsError("an array of 3 bytes, but only 0 bytes of data"));
  EXPECT_THAT([&] { Manifest::fromJson(json, "abcdefg"); },
              throwsError("its data has 2 bytes too many"));
}

TEST(Manifest, RejectsEveryTruncation) {
  std::string json = makeSampleManifest().toJson();
  for (size_t size = 0; size < json.rfind('}'); size += 7)
    EXPECT_THAT([&] { Manifest::fromJson(json.substr(0, size)); },
                throwsError("invalid manifest: parse error"));
}

TEST(Manifest, ReportsMalformedFields) {
  EXPECT_THAT(
      parseWithReplacement("\"version\": 2", "\"version\": 3"),
      throwsError("it has version 3, and this runtime reads versions 1 to 2"));
  EXPECT_THAT(parseWithReplacement("\"threads\":128", "\"threads\":-1"),
              throwsError("launches[1].threads: expected an integer from 0"));
  EXPECT_THAT(parseWithReplacement("\"kernel\":\"main\",", ""),
              throwsError("launches[1].kernel is missing"));
  EXPECT_THAT(parseWithReplacement("\"f16\"", "\"half\""),
              throwsError("arguments[0].type: expected one of f32, f16"));
  EXPECT_THAT(
      parseWithReplacement("[\"size\",0,0]", "[\"size\",0]"),
      throwsError("expressions[0]: expected a list of 3, found a list of 2"));
}

TEST(Manifest, ReportsInconsistentFields) {
  EXPECT_THAT(parseWithReplacement("[\"size\",0,0]", "[\"add\",0,0]"),
              throwsError("expression 0: its operands must be earlier"));
  EXPECT_THAT(parseWithReplacement("[\"size\",0,0]", "[\"size\",-1,0]"),
              throwsError("operand index -1 must be in [0, 3)"));
  EXPECT_THAT(parseWithReplacement("[\"size\",0,0]", "[\"size\",0,2]"),
              throwsError("dimension 2 must be in [0, 2)"));
  EXPECT_THAT(parseWithReplacement("[\"size\",0,0]", "[\"scalar\",0]"),
              throwsError("its operand must be a scalar, but has rank 2"));
  EXPECT_THAT(
      parseWithReplacement("[\"size\",0,0]", "[\"size\",2,0]"),
      throwsError("result 0: its sizes must depend on the arguments alone"));
  EXPECT_THAT(parseWithReplacement("\"alignment\":1", "\"alignment\":12"),
              throwsError("argument 0: its alignment"));
  EXPECT_THAT(
      parseWithReplacement("\"contiguous_dim\":1", "\"contiguous_dim\":2"),
      throwsError("its contiguous dimension"));
  EXPECT_THAT(parseWithReplacement("\"box\":[64,8]", "\"box\":[64]"),
              throwsError("launch of 'main': a tensor map requires"));
  EXPECT_THAT(parseWithReplacement("\"bytes\":4", "\"bytes\":3"),
              throwsError("1, 2, 4 or 8 bytes"));
  EXPECT_THAT(parseWithReplacement("\"cluster\":2", "\"cluster\":0"),
              throwsError("1 to 16 blocks"));
  EXPECT_THAT(parseWithReplacement("\"holds\":", "\"holds\":9"),
              throwsError("must be less than"));
}
