//===- Kernel.cpp - Decodes the body of a PTX kernel ----------------------===//

#include "Engine/Assertion.h"
#include "Ptx/Decoders.h"
#include "Ptx/Scopes.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace tilecore::sim::ptx {

static const DecoderTable &getDecoders() {
  static const DecoderTable kTable = [] {
    DecoderTable table{{"cvt", decodeConvert},
                       {"mov", decodeMove},
                       {"mbarrier", decodeMbarrier},
                       {"cp", decodeCopy},
                       {"tensormap", decodeTensorMap},
                       {"clusterlaunchcontrol", decodeLaunchControl},
                       {"mma", decodeMma},
                       {"ldmatrix", decodeMatrixMove},
                       {"stmatrix", decodeMatrixMove},
                       {"wmma", decodeWmma},
                       {"wgmma", decodeWgmma},
                       {"tcgen05", decodeTcgen05}};
    addIntegerDecoders(table);
    addFloatDecoders(table);
    addComparisonDecoders(table);
    addMemoryDecoders(table);
    addWarpDecoders(table);
    addSyncDecoders(table);
    return table;
  }();
  return kTable;
}

namespace {

/// Builds the program of one kernel, with all calls inlined.
class KernelDecoder {
public:
  KernelDecoder(const Module &module, Program &program)
      : module(module), program(program), scopes(module, program) {}

  void decode(const Function &kernel);

private:
  void parseBounds(Cursor &cursor);
  void parseBody(Cursor cursor);
  void parseLocation(Cursor &cursor);
  void parseLabel(Cursor &cursor);
  void parseInstruction(Cursor &cursor);
  bool parseControlFlow(Cursor &cursor);
  void parseCall(Cursor &cursor);
  std::vector<Operand> parseOperands(Cursor &cursor, StringRef end);
  Instruction &addInstruction(Cursor cursor);

  const Module &module;
  Program &program;
  Scopes scopes;
  std::string source;
  /// For each call being inlined, the branches that replace its `ret`
  /// instructions.
  std::vector<std::vector<size_t>> returns;
};

} // namespace

static std::array<uint32_t, 3> parseSizes(Cursor &cursor) {
  std::array<uint32_t, 3> sizes{1, 1, 1};
  for (uint32_t &size : sizes) {
    size = cursor.parseInteger();
    if (!cursor.accept(","))
      break;
  }
  return sizes;
}

void KernelDecoder::parseBounds(Cursor &cursor) {
  while (cursor.peek() != "{") {
    if (cursor.accept(".reqntid"))
      program.requiredBlock = parseSizes(cursor);
    else if (cursor.accept(".maxntid"))
      program.maxThreads = getVolume(parseSizes(cursor));
    else if (cursor.accept(".reqnctapercluster"))
      program.requiredCluster = parseSizes(cursor);
    else if (cursor.accept(".maxclusterrank"))
      program.maxClusterSize = cursor.parseInteger();
    else if (cursor.accept(".maxnreg"))
      program.maxRegisters = cursor.parseInteger();
    else if (cursor.accept(".minnctapersm"))
      program.minBlocks = cursor.parseInteger();
    else if (cursor.accept(".pragma"))
      cursor.skipBalanced("", ";");
    else if (!cursor.accept(".explicitcluster"))
      cursor.fail(formatText("unknown directive '{0}'", cursor.peek()));
  }
}

void KernelDecoder::decode(const Function &kernel) {
  for (const Variable &parameter : kernel.parameters)
    scopes.declareKernelParameter(parameter);
  Cursor cursor = kernel.start;
  parseBounds(cursor);
  parseBody(cursor);
  addInstruction(cursor).flow = Flow::Exit;
  program.sites.back().text = "the end of the kernel";
  program.findReconvergencePoints();
}

void KernelDecoder::parseBody(Cursor cursor) {
  while (cursor.peek() != "{")
    cursor.next();
  size_t depth = scopes.getDepth();
  do {
    if (cursor.accept("{"))
      scopes.enter();
    else if (cursor.accept("}"))
      scopes.leave();
    else if (cursor.accept(".loc"))
      parseLocation(cursor);
    else if (cursor.accept(".pragma"))
      cursor.skipBalanced("", ";");
    else if (std::optional<Declarator> declarator = parseDeclarator(cursor))
      scopes.parseDeclaration(cursor, *declarator);
    else if (cursor.peekSecond() == ":")
      parseLabel(cursor);
    else if (!cursor.accept(";"))
      parseInstruction(cursor);
  } while (scopes.getDepth() > depth);
}

void KernelDecoder::parseLocation(Cursor &cursor) {
  auto file = module.sourceFiles.find(cursor.parseInteger());
  int64_t line = cursor.parseInteger();
  int64_t column = cursor.parseInteger();
  cursor.skipLine();
  source = file == module.sourceFiles.end() || !line
               ? ""
               : formatText("{0}:{1}:{2}", file->second, line, column);
}

void KernelDecoder::parseLabel(Cursor &cursor) {
  StringRef name = cursor.parseName();
  cursor.expect(":");
  if (!cursor.accept(".branchtargets"))
    return scopes.defineLabel(name);
  std::vector<Cursor> labels;
  do {
    labels.push_back(cursor);
    cursor.parseName();
  } while (cursor.accept(","));
  cursor.expect(";");
  scopes.defineTargetList(name, std::move(labels));
}

Instruction &KernelDecoder::addInstruction(Cursor cursor) {
  constexpr size_t kMaxInstructions = 1 << 22;
  if (program.code.size() > kMaxInstructions)
    cursor.fail(formatText(
        "the kernel exceeds the simulator's limit of {0} instructions",
        kMaxInstructions));
  StringRef rest = StringRef(module.text)
                       .substr(cursor.peek().data() - module.text.data(), 256);
  llvm::SmallVector<StringRef> words;
  llvm::SplitString(rest.split(';').first, words);
  program.sites.push_back({llvm::join(words, " "), cursor.getLine(), source});
  Instruction &instruction = program.code.emplace_back();
  instruction.site = program.sites.size() - 1;
  return instruction;
}

std::vector<Operand> KernelDecoder::parseOperands(Cursor &cursor,
                                                  StringRef end) {
  std::vector<Operand> operands;
  if (cursor.peek() != end) {
    do
      operands.push_back(scopes.parseOperand(cursor));
    while (cursor.accept(","));
  }
  cursor.expect(end);
  return operands;
}

void KernelDecoder::parseCall(Cursor &cursor) {
  constexpr size_t kMaxCallDepth = 16;
  std::vector<Operand> results;
  std::vector<Operand> arguments;
  if (cursor.accept("(")) {
    results = parseOperands(cursor, ")");
    cursor.expect(",");
  }
  StringRef name = cursor.parseName();
  if (cursor.accept(",")) {
    cursor.expect("(");
    arguments = parseOperands(cursor, ")");
  }
  Instruction &call = program.code.back();
  if (name == "__assertfail") {
    call.flow = Flow::Trap;
    call.action = decodeAssertFail(program, cursor, arguments);
    return;
  }
  if (name == "vprintf") {
    call.action = decodePrintf(program, cursor, results, arguments);
    return;
  }
  auto entry = module.functions.find(name);
  if (entry == module.functions.end() || returns.size() == kMaxCallDepth)
    cursor.fail(formatText("cannot call '{0}': indirect, external and "
                           "recursive calls are unsupported",
                           name));
  const Function &callee = entry->second;
  if (results.size() != callee.results.size() ||
      arguments.size() != callee.parameters.size())
    cursor.fail(formatText("'{0}' has {1} results and {2} parameters, but the "
                           "call has {3} and {4}",
                           name, callee.results.size(),
                           callee.parameters.size(), results.size(),
                           arguments.size()));

  // The lanes that do not call skip the body.
  returns.emplace_back();
  call.action = makeNop();
  if (call.guard) {
    call.flow = Flow::Branch;
    call.guardNegated = !call.guardNegated;
    returns.back().push_back(program.code.size() - 1);
  }
  scopes.enter();
  for (auto [formal, actual] : llvm::zip(
           llvm::concat<const Variable>(callee.results, callee.parameters),
           llvm::concat<Operand>(results, arguments)))
    scopes.bind(formal.name, actual);
  parseBody(callee.start);
  scopes.leave();
  for (size_t pc : returns.back())
    program.code[pc].targets.assign(1, program.code.size());
  returns.pop_back();
}

bool KernelDecoder::parseControlFlow(Cursor &cursor) {
  StringRef opcode = cursor.peek();
  opcode.consume_back(".uni");
  if (!llvm::is_contained({"bra", "brx.idx", "ret", "exit", "trap", "call"},
                          opcode))
    return false;
  cursor.next();
  Instruction &instruction = program.code.back();
  if (opcode == "call") {
    parseCall(cursor);
  } else if (opcode == "bra") {
    instruction.flow = Flow::Branch;
    scopes.addTarget(cursor);
    cursor.parseName();
  } else if (opcode == "brx.idx") {
    instruction.flow = Flow::Branch;
    instruction.selector = scopes.parseOperand(cursor).reg;
    cursor.expect(",");
    for (const Cursor &label : scopes.findTargetList(cursor))
      scopes.addTarget(label);
  } else if (opcode == "ret" && !returns.empty()) {
    instruction.flow = Flow::Branch;
    returns.back().push_back(program.code.size() - 1);
  } else if (opcode == "trap") {
    instruction.flow = Flow::Trap;
    instruction.action = makeAssertionFailure();
  } else {
    instruction.flow = Flow::Exit;
  }
  cursor.expect(";");
  return true;
}

void KernelDecoder::parseInstruction(Cursor &cursor) {
  Instruction &instruction = addInstruction(cursor);
  if (cursor.accept("@")) {
    Operand guard = scopes.parseOperand(cursor);
    if (guard.bits != 1)
      cursor.fail("a guard must be a predicate register");
    instruction.guard = guard.reg.low;
    instruction.guardNegated = guard.negated;
  }
  if (parseControlFlow(cursor))
    return;
  Cursor start = cursor;
  auto decoder = getDecoders().find(cursor.next().split('.').first);
  if (decoder == getDecoders().end())
    start.fail(formatText("unknown instruction '{0}'", start.peek()));
  Statement statement(program, instruction, module.target, start,
                      parseOperands(cursor, ";"));
  instruction.action = decoder->second(statement);
  statement.finish();
}

Program Module::decodeKernel(StringRef name) const {
  auto kernel = functions.find(name);
  if (kernel == functions.end() || !kernel->second.isKernel)
    throw Error(
        formatText("{0}: error: there is no kernel '{1}'", fileName, name));
  Program program;
  program.fileName = fileName;
  // The first KiB of shared memory is reserved for the system.
  program.sharedBegin = program.sharedEnd = 1024;
  bool isDataCenter = target.version >= 90 && target.version < 120;
  program.sharedLimit = isDataCenter ? 232'448 : 101'376;
  if (target.version == 80)
    program.sharedLimit = 166'912;
  // Code for an older target runs on newer GPUs, where clusters exist.
  program.maxClusterSize = 16;
  KernelDecoder(*this, program).decode(kernel->second);
  return program;
}

} // namespace tilecore::sim::ptx
