//===- ScalarTest.cpp - Scalar arithmetic against LLVM's constant folder --===//
//
// Each operation runs as AMDGPU IR, and as the PTX and AMD machine code that
// LLVM compiles it to, on all pairs of 16 boundary values.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"

#include "llvm/Analysis/ConstantFolding.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <cmath>
#include <format>

namespace tilecore::sim {

using Text = std::string;

constexpr unsigned kValueCount = 16;
constexpr unsigned kThreadCount = kValueCount * kValueCount;
constexpr std::array kIntegerTypes{"i1", "i8", "i16", "i32", "i64"};
constexpr std::array kFloatTypes{"half", "bfloat", "float", "double"};

/// Returns the bits of the boundary value `index` of `type`.
static uint64_t getInputBits(llvm::Type *type, unsigned index) {
  if (type->isFloatingPointTy()) {
    constexpr std::array<double, kValueCount> kValues{
        0.0,   -0.0, 1,      -1.5,  2.5,        0.1,    -128.75,   255.5,
        65520, -3e9, 0x1p63, 1e300, 0x1.8p-130, 5e-324, -HUGE_VAL, NAN};
    return llvm::cast<llvm::ConstantFP>(
               llvm::ConstantFP::get(type, kValues[index]))
        ->getValueAPF()
        .bitcastToAPInt()
        .getZExtValue();
  }
  uint64_t sign = uint64_t{1} << (type->getPrimitiveSizeInBits() - 1);
  return std::array<uint64_t, kValueCount>{0,
                                           1,
                                           2,
                                           7,
                                           13,
                                           31,
                                           33,
                                           63,
                                           ~0ULL,
                                           -5ULL,
                                           sign,
                                           sign - 1,
                                           sign + 1,
                                           0x0020000000000001,
                                           0x123456789ABCDEF0,
                                           0xFEDCBA9876543287}[index] &
         (2 * sign - 1);
}

/// The index of the value that `thread` uses for `operand`.
static unsigned getInputIndex(unsigned thread, unsigned operand) {
  return std::array{thread, thread / kValueCount, thread / 3}[operand] %
         kValueCount;
}

/// Returns a kernel whose `body` computes %r from %a, %b and %c.
static Text formatKernel(bool isPtx, llvm::Type *type, const Text &typeName,
                         const Text &resultType, const Text &body) {
  Text text =
      std::format("@values = addrspace(1) constant [{} x i64] [", kValueCount);
  for (unsigned i = 0; i < kValueCount; ++i)
    text += std::format("{}i64 {}", i ? ", " : "",
                        static_cast<int64_t>(getInputBits(type, i)));
  text +=
      std::format(R"(], align 8
define {} void @k(ptr addrspace(1) %in, ptr addrspace(1) %out) {{
  %t = call i32 @llvm.{}()
)",
                  isPtx ? "ptx_kernel" : "amdgpu_kernel",
                  isPtx ? "nvvm.read.ptx.sreg.tid.x" : "amdgcn.workitem.id.x");
  for (auto [name, divisor] :
       {std::pair('a', 1U), std::pair('b', kValueCount), std::pair('c', 3U)})
    text += std::format(R"(  %{0}.quotient = udiv i32 %t, {1}
  %{0}.index = urem i32 %{0}.quotient, {2}
  %{0}.address = getelementptr i64, ptr addrspace(1) @values, i32 %{0}.index
  %{0} = load {3}, ptr addrspace(1) %{0}.address
)",
                        name, divisor, kValueCount, typeName);
  return text + body +
         std::format(R"(
  %result = getelementptr i64, ptr addrspace(1) %out, i32 %t
  store {} %r, ptr addrspace(1) %result
  ret void
}})",
                     resultType);
}

static Text compileToPtx(llvm::Module &module, const Text &chip) {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  llvm::Triple triple("nvptx64-nvidia-cuda");
  Text error;
  std::unique_ptr<llvm::TargetMachine> machine(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, chip, "+ptx88", {}, std::nullopt));
  module.setTargetTriple(triple);
  module.setDataLayout(machine->createDataLayout());
  llvm::SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  llvm::legacy::PassManager passes;
  machine->addPassesToEmitFile(passes, stream, nullptr,
                               llvm::CodeGenFileType::AssemblyFile);
  passes.run(module);
  return Text(text);
}

/// Returns the value that `thread` stores, or null if it is poison or does not
/// fold.
static llvm::Constant *foldResult(llvm::Module &module, unsigned thread) {
  const llvm::DataLayout &layout = module.getDataLayout();
  llvm::DenseMap<llvm::Value *, llvm::Constant *> values;
  unsigned loadCount = 0;
  for (llvm::Instruction &instruction : module.getFunction("k")->front()) {
    std::vector<llvm::Constant *> operands;
    for (llvm::Value *operand : instruction.operands())
      operands.push_back(llvm::isa<llvm::Constant>(operand)
                             ? llvm::cast<llvm::Constant>(operand)
                             : values.lookup(operand));
    llvm::Type *type = instruction.getType();
    if (instruction.getOpcode() == llvm::Instruction::Store)
      return llvm::isa_and_present<llvm::ConstantInt, llvm::ConstantFP>(
                 operands[0])
                 ? operands[0]
                 : nullptr;
    if (instruction.getOpcode() == llvm::Instruction::Load) {
      llvm::APInt bits(64,
                       getInputBits(type, getInputIndex(thread, loadCount++)));
      values[&instruction] = llvm::ConstantFoldCastOperand(
          llvm::Instruction::BitCast,
          llvm::ConstantInt::get(module.getContext(),
                                 bits.trunc(type->getPrimitiveSizeInBits())),
          type, layout);
    } else if (!llvm::is_contained(operands, nullptr)) {
      values[&instruction] =
          llvm::ConstantFoldInstOperands(&instruction, operands, layout);
    }
  }
  return nullptr;
}

static bool matchesBits(const llvm::Constant &expected, uint64_t bits) {
  unsigned width = expected.getType()->getPrimitiveSizeInBits();
  // An i1 is stored as a byte.
  llvm::APInt actual = llvm::APInt(64, bits).trunc(std::max(width, 8U));
  const auto *floatValue = llvm::dyn_cast<llvm::ConstantFP>(&expected);
  if (!floatValue)
    return actual == expected.getUniqueInteger().getZExtValue();
  llvm::APFloat value(floatValue->getValueAPF().getSemantics(), actual);
  return floatValue->isNaN() ? value.isNaN()
                             : value.bitwiseIsEqual(floatValue->getValueAPF());
}

namespace {
class Scalar : public testing::TestWithParam<const char *> {
protected:
  static bool isPtx() { return GetParam()[0] == 's'; }
  static bool isIr() { return GetParam() == Text("ir"); }
  static Text getTarget() { return isIr() ? "gfx1100" : GetParam(); }
  static RunResult runKernel(const TestKernel &kernel) {
    return (isPtx() || isIr() ? kernel : kernel.assemble()).run();
  }

  /// In `body`, "$T" is `typeName`, the type of the inputs, and "$R" is
  /// `resultType`.
  static void checkOperation(const Text &typeName, const Text &resultType,
                             Text body);
  static void checkOperation(const Text &typeName, const Text &body) {
    checkOperation(typeName, typeName, body);
  }
};
} // namespace

void Scalar::checkOperation(const Text &typeName, const Text &resultType,
                            Text body) {
  for (size_t at = 0; (at = body.find('$')) != Text::npos;)
    body.replace(at, 2, body[at + 1] == 'T' ? typeName : resultType);
  SCOPED_TRACE(body);
  llvm::LLVMContext context;
  llvm::SMDiagnostic diagnostic;
  llvm::Type *type =
      llvm::parseType(typeName, diagnostic, llvm::Module("", context));
  TestKernel kernel = makeAmdgpuKernel("", kThreadCount, getTarget());
  kernel.text = formatKernel(isPtx(), type, typeName, resultType, body);
  std::unique_ptr<llvm::Module> module =
      llvm::parseAssemblyString(kernel.text, diagnostic, context);
  ASSERT_TRUE(module) << diagnostic.getMessage().str();
  std::vector<llvm::Constant *> expected(kThreadCount);
  for (unsigned thread = 0; thread < kThreadCount; ++thread)
    expected[thread] = foldResult(*module, thread);
  ASSERT_LT(llvm::count(expected, nullptr), kThreadCount);
  if (isPtx())
    kernel.text = compileToPtx(*module, GetParam());
  RunResult runResult = runKernel(kernel);
  ASSERT_EQ(runResult.report, "");
  for (size_t thread = 0; thread < kThreadCount; ++thread) {
    uint64_t bits = runResult.out[2 * thread] |
                    uint64_t{runResult.out[2 * thread + 1]} << 32;
    ASSERT_TRUE(!expected[thread] || matchesBits(*expected[thread], bits))
        << std::format("thread {} stores {:#x}", thread, bits);
  }
}

static Text formatCall(const Text &intrinsic, const Text &arguments) {
  return std::format("%r = call $R @llvm.{}({})", intrinsic, arguments);
}

TEST_P(Scalar, IntegerArithmetic) {
  for (Text type : kIntegerTypes) {
    for (Text name : {"add", "sub", "mul", "sdiv", "udiv", "srem", "urem",
                      "shl", "lshr", "ashr", "and", "or", "xor"})
      checkOperation(type, "%r = " + name + " $T %a, %b");
    for (Text name : {"smin", "smax", "umin", "umax", "sadd.sat", "usub.sat"})
      checkOperation(type, formatCall(name, "$T %a, $T %b"));
    for (Text name : {"scmp", "ucmp"})
      checkOperation(type, "i8", formatCall(name, "$T %a, $T %b"));
    for (Text name : {"abs", "ctlz", "cttz"})
      checkOperation(type, formatCall(name, "$T %a, i1 false"));
    for (Text name : {"ctpop", "bitreverse"})
      checkOperation(type, formatCall(name, "$T %a"));
    for (Text name : {"fshl", "fshr"})
      checkOperation(type, formatCall(name, "$T %a, $T %b, $T %c"));
    for (Text name : {"slt", "uge", "eq"})
      checkOperation(type, "%p = icmp " + name +
                               " $T %a, %b\n%r = select i1 %p, $T %a, $T %c");
  }
}

TEST_P(Scalar, WideIntegers) {
  for (Text extension : {"sext", "zext"}) {
    Text product = std::format("%x = {0} i64 %a to i128\n%y = {0} i64 %b to "
                               "i128\n%p = mul i128 %x, %y\n",
                               extension);
    for (Text operation :
         {"lshr i128 %p, 64", "ashr i128 %p, 100", "sub i128 %p, %y"})
      checkOperation("i64", std::format("{}%q = {}\n%r = trunc i128 %q to i64",
                                        product, operation));
    checkOperation("i64", "i1", product + "%r = icmp slt i128 %p, %x");
  }
}

TEST_P(Scalar, DoubleArithmetic) {
  for (Text name : {"fadd", "fsub", "fmul", "fdiv"})
    checkOperation("double", "%r = " + name + " $T %a, %b");
  checkOperation("double", "%r = fneg $T %a");
  checkOperation("double", "%r = fdiv $T 1.0, %a");
  checkOperation("double", formatCall("fma", "$T %a, $T %b, $T %c"));
  checkOperation("double",
                 "%s = call $T @llvm.sqrt($T %a)\n%r = fdiv $T 1.0, %s");
  for (Text name :
       {"fabs", "sqrt", "floor", "ceil", "trunc", "roundeven", "round"})
    checkOperation("double", formatCall(name, "$T %a"));
  for (Text name : {"minnum", "maxnum", "minimum", "maximum", "copysign"})
    checkOperation("double", formatCall(name, "$T %a, $T %b"));
  for (Text name : {"oeq", "olt", "one", "uge", "ord", "uno"})
    checkOperation("double", "%p = fcmp " + name +
                                 " $T %a, %b\n%r = select i1 %p, $T %a, $T %c");
}

TEST_P(Scalar, HalfAndFloatArithmetic) {
  for (Text type : {"half", "float"}) {
    for (Text name : {"fsub", "fmul", "fdiv"})
      checkOperation(type, "%r = " + name + " $T %a, %b");
    checkOperation(type, formatCall("fma", "$T %a, $T %b, $T %c"));
    for (Text name : {"floor", "roundeven"})
      checkOperation(type, formatCall(name, "$T %a"));
  }
}

TEST_P(Scalar, FloatClassesAndExponents) {
  for (Text type : {"half", "float", "double"}) {
    for (unsigned bit = 0; bit < 10; ++bit)
      checkOperation(
          type, "i1",
          formatCall("is.fpclass", std::format("$T %a, i32 {}", 1 << bit)));
    // LLVM 22 miscompiles an f16 ldexp by -24 or -1074 for PTX.
    for (int exponent : {type == "half" && isPtx() ? -14 : -1074, -20, 3, 1030})
      checkOperation(
          type, formatCall("ldexp", std::format("$T %a, i32 {}", exponent)));
    for (Text name : {"minimum", "maximum"})
      checkOperation(type, formatCall(name, "$T %a, $T %b"));
    // LLVM's expansion of frem is not exact.
    if (isIr())
      checkOperation(type, "%r = frem $T %a, %b");
    Text extract = "%p = call {$T, i32} @llvm.frexp($T %a)\n%r = extractvalue "
                   "{$T, i32} %p, ";
    checkOperation(type, extract + "0");
    checkOperation(type, "i32", extract + "1");
  }
}

TEST_P(Scalar, Conversions) {
  auto checkCast = [](const Text &name, const Text &from, const Text &to) {
    checkOperation(from, to, "%r = " + name + " $T %a to $R");
  };
  for (Text integer : kIntegerTypes) {
    // LLVM 22 miscompiles float to i1, and for PTX also signed i1 to bf16.
    if (!isIr() && integer == "i1") {
      checkCast("uitofp", integer, "double");
      checkCast("sitofp", integer, "double");
      continue;
    }
    for (Text floatType : kFloatTypes) {
      for (Text sign : {"s", "u"}) {
        checkCast(sign + "itofp", integer, floatType);
        checkCast("fpto" + sign + "i", floatType, integer);
        checkOperation(floatType, integer,
                       formatCall("fpto" + sign + "i.sat", "$T %a"));
      }
    }
  }
  for (size_t wide = 1; wide < kIntegerTypes.size(); ++wide) {
    for (Text narrow : std::span(kIntegerTypes).first(wide)) {
      checkCast("sext", narrow, kIntegerTypes[wide]);
      checkCast("zext", narrow, kIntegerTypes[wide]);
      checkCast("trunc", kIntegerTypes[wide], narrow);
    }
  }
  for (size_t wide = 2; wide < kFloatTypes.size(); ++wide) {
    for (Text narrow : std::span(kFloatTypes).first(wide)) {
      checkCast("fpext", narrow, kFloatTypes[wide]);
      checkCast("fptrunc", kFloatTypes[wide], narrow);
    }
  }
}

TEST_P(Scalar, VectorLoadsAndStores) {
  for (auto [type, byteCount] :
       {std::pair("<2 x i8>", 2U), std::pair("<3 x i8>", 3U),
        std::pair("<16 x i8>", 16U), std::pair("<2 x double>", 16U),
        std::pair("<4 x i64>", 32U)}) {
    TestKernel kernel = makeAmdgpuKernel(std::format(R"(
      %source = getelementptr i8, ptr addrspace(1) %in, i32 1056
      %vector = load {0}, ptr addrspace(1) %source
      store {0} %vector, ptr addrspace(1) %out)",
                                                     type),
                                         1, getTarget());
    if (isPtx()) {
      llvm::LLVMContext context;
      llvm::SMDiagnostic diagnostic;
      kernel =
          kernel.replaceText("amdgpu_kernel", "ptx_kernel")
              .replaceText("amdgcn.workitem.id.x", "nvvm.read.ptx.sreg.tid.x");
      kernel.text = compileToPtx(
          *llvm::parseAssemblyString(kernel.text, diagnostic, context),
          GetParam());
    }
    RunResult runResult = runKernel(kernel);
    ASSERT_EQ(runResult.report, "") << type;
    for (unsigned i = 0; i <= byteCount; ++i)
      EXPECT_EQ(static_cast<uint8_t>(runResult.out[i / 4] >> i % 4 * 8),
                i < byteCount ? static_cast<uint8_t>((264 + i / 4) >> i % 4 * 8)
                              : 0xFF)
          << type;
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, Scalar,
                         testing::Values("ir", "gfx1100", "gfx1201", "gfx942",
                                         "sm_89", "sm_100a"),
                         [](const auto &info) { return Text(info.param); });

} // namespace tilecore::sim
