//===- Source.cpp - Reading a program -------------------------------------===//

#include "tilecore/Compiler/Compiler.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Support/FileUtilities.h"
#include "tilecore/Dialect/TmTensor.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace tilecore;

/// MLIR's parser recurses at each bracket, and has no limit of its own.
static constexpr int kMaxBracketDepth = 256;

/// Returns the offset of the first bracket in `text` that is nested deeper than
/// `kMaxBracketDepth`, if any.
static std::optional<size_t> findDeepBracket(StringRef text) {
  int depth = 0;
  for (size_t offset = 0; offset < text.size(); ++offset) {
    StringRef rest = text.substr(offset);
    if (rest.starts_with("//")) {
      offset += rest.take_until([](char c) { return c == '\n'; }).size();
    } else if (rest.starts_with("->") || rest.starts_with("<=") ||
               rest.starts_with(">=")) {
      ++offset;
    } else if (rest.front() == '"') {
      while (++offset < text.size() && text[offset] != '"')
        offset += text[offset] == '\\';
    } else if (StringRef(")]}>").contains(rest.front())) {
      depth = std::max(depth - 1, 0);
    } else if (StringRef("([{<").contains(rest.front()) &&
               ++depth > kMaxBracketDepth) {
      return offset;
    }
  }
  return std::nullopt;
}

std::unique_ptr<llvm::MemoryBuffer> tilecore::readSource(StringRef path,
                                                         MLIRContext &context) {
  std::string errorMessage;
  std::unique_ptr<llvm::MemoryBuffer> file = openInputFile(path, &errorMessage);
  if (!file) {
    emitError(UnknownLoc::get(&context), errorMessage);
    return nullptr;
  }
  if (isBytecode(*file))
    return file;
  StringRef text = file->getBuffer(), name = file->getBufferIdentifier();
  bool hasByteOrderMark = text.consume_front("\xEF\xBB\xBF");
  if (std::optional<size_t> offset = findDeepBracket(text)) {
    StringRef before = text.take_front(*offset);
    emitError(FileLineColLoc::get(&context, name, before.count('\n') + 1,
                                  *offset - before.rfind('\n')))
        << "brackets are nested more than " << kMaxBracketDepth << " deep";
    return nullptr;
  }
  return hasByteOrderMark ? llvm::MemoryBuffer::getMemBufferCopy(text, name)
                          : std::move(file);
}

OwningOpRef<ModuleOp> tilecore::parseFile(StringRef path,
                                          llvm::SourceMgr &sources,
                                          MLIRContext &context) {
  std::unique_ptr<llvm::MemoryBuffer> file = readSource(path, context);
  if (!file)
    return nullptr;
  if (!context.getLoadedDialect("tm_tensor") &&
      !context.getDialectRegistry().getDialectAllocator("tm_tensor")) {
    DialectRegistry registry;
    tm_tensor::registerDialect(registry);
    context.appendDialectRegistry(registry);
  }
  sources.AddNewSourceBuffer(std::move(file), SMLoc());
  return parseSourceFile<ModuleOp>(sources, &context);
}
