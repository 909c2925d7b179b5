//===- PtxFolding.cpp - The instructions that ptxas removes ---------------===//
//
// The rules approximate what nvdisasm shows of ptxas 13's output.
//
//===----------------------------------------------------------------------===//

#include "Timing/KernelModel.h"

#include "llvm/ADT/STLExtras.h"

namespace tilecore::sim::timing {

using Kind = Operation::Kind;
using llvm::StringRef;

namespace {

class PtxFolder {
public:
  PtxFolder(const Program &program, const Chip &chip,
            std::vector<Operation> &operations);

  std::vector<bool> run();

private:
  StringRef getOpcode(uint32_t pc) const {
    return mnemonics[pc].split('.').first;
  }
  bool isArithmetic(uint32_t pc) const;
  /// Returns the instructions that read the results of `pc`.
  llvm::SmallVector<uint32_t> getUsers(uint32_t pc) const;
  bool hasSingleDefinitions(uint32_t pc) const;
  bool isRemovable(uint32_t pc);
  bool canFuse(uint32_t producer, uint32_t consumer) const;
  std::vector<bool> findUniformSlots() const;

  const Program &program;
  const Chip &chip;
  std::vector<Operation> &operations;
  std::vector<StringRef> mnemonics;
  std::vector<llvm::SmallVector<uint32_t, 2>> definitions, users;
  std::vector<bool> isConstant;
  /// Whether an instruction has absorbed one of its producers.
  std::vector<bool> isFused;
};

} // namespace

PtxFolder::PtxFolder(const Program &program, const Chip &chip,
                     std::vector<Operation> &operations)
    : program(program), chip(chip), operations(operations),
      definitions(program.slotCount), users(program.slotCount),
      isConstant(program.slotCount), isFused(operations.size()) {
  for (const Operation &operation : operations) {
    mnemonics.push_back(getMnemonic(program, operation.pc));
    for (Slot slot : program.code[operation.pc].writes)
      definitions[slot].push_back(operation.pc);
    for (Slot slot : operation.reads)
      users[slot].push_back(operation.pc);
  }
  for (auto [value, slot] : program.constants)
    isConstant[slot] = true;
}

bool PtxFolder::isArithmetic(uint32_t pc) const {
  const Operation &operation = operations[pc];
  return operation.kind == Kind::Compute && !operation.writes.empty() &&
         operation.resource <= Resource::Double;
}

llvm::SmallVector<uint32_t> PtxFolder::getUsers(uint32_t pc) const {
  llvm::SmallVector<uint32_t> result;
  for (Slot slot : operations[pc].writes)
    llvm::append_range(result, users[slot]);
  llvm::sort(result);
  result.erase(llvm::unique(result), result.end());
  return result;
}

bool PtxFolder::hasSingleDefinitions(uint32_t pc) const {
  return llvm::all_of(operations[pc].writes,
                      [&](Slot slot) { return definitions[slot].size() == 1; });
}

bool PtxFolder::canFuse(uint32_t producer, uint32_t consumer) const {
  StringRef first = getOpcode(producer), second = getOpcode(consumer);
  auto isLogic = [](StringRef opcode) {
    return llvm::is_contained({"and", "or", "xor"}, opcode);
  };
  bool isSum = second == "add" || second == "sub";
  if (mnemonics[producer].ends_with("f32")) {
    // FFMA, unless a rounding mode forbids contraction; Blackwell's FMNMX3;
    // and F2FP, which converts and packs two values.
    if (first == "mul" && isSum)
      return !mnemonics[producer].contains(".r") &&
             !mnemonics[consumer].contains(".r");
    if (first == "min" || first == "max")
      return first == second && chip.minMaxInputs > 2 &&
             operations[producer].reads.size() < 3 &&
             operations[consumer].reads.size() < 3;
    if (first == "cvt")
      return second == "mov" && operations[consumer].reads.size() == 2 &&
             mnemonics[producer].contains("f16");
  }
  // A comparison takes a predicate operand; LOP3; IADD3, LEA and IMAD.
  if (first == "setp" || isLogic(first))
    return isLogic(second);
  return isSum && !mnemonics[consumer].contains(".f") &&
         !mnemonics[consumer].contains(".bf") &&
         llvm::is_contained({"add", "sub", "shl", "mul", "cvt"}, first);
}

bool PtxFolder::isRemovable(uint32_t pc) {
  const Operation &operation = operations[pc];
  StringRef opcode = getOpcode(pc);
  llvm::SmallVector<uint32_t> consumers = getUsers(pc);
  if (consumers.empty())
    return true;
  bool isUnique = hasSingleDefinitions(pc) && !program.code[pc].guard;
  if (llvm::all_of(operation.reads, [&](Slot s) { return isConstant[s]; }) &&
      opcode != "elect" && opcode != "activemask") {
    for (Slot slot : operation.writes)
      isConstant[slot] = isUnique;
    return isUnique;
  }
  // Copies are coalesced, and unpacking becomes an operand selector.
  if (opcode == "mov")
    return !program.code[pc].guard &&
           (operation.writes.size() < 2 ||
            operation.writes[0] != operation.writes[1]);
  // These are operand modifiers.
  if (opcode == "not" || opcode == "neg" || opcode == "abs")
    return true;
  if (!isUnique)
    return false;
  // A constant offset is part of an address.
  if (opcode == "add" && operation.reads.size() == operation.writes.size() &&
      !mnemonics[pc].contains(".f") &&
      llvm::all_of(consumers, [&](uint32_t user) {
        return operations[user].hasEvent() ||
               operations[user].resource == Resource::Tmem;
      }))
    return true;
  uint32_t consumer = consumers.front();
  if (consumers.size() > 1 || consumer < pc || isFused[pc] ||
      isFused[consumer] || !isArithmetic(consumer) || !canFuse(pc, consumer))
    return false;
  isFused[consumer] = true;
  if (opcode == "cvt" && getOpcode(consumer) == "mov") {
    // The pack stands for both conversions.
    isFused[consumer] = false;
    operations[consumer].cycles = operation.cycles;
  }
  return true;
}

std::vector<bool> PtxFolder::findUniformSlots() const {
  std::vector<bool> isUniform(program.slotCount, true);
  std::vector<Slot> worklist;
  auto markVarying = [&](uint32_t pc) {
    // A broadcast is how compilers tell ptxas that a value is uniform.
    if (mnemonics[pc].starts_with("shfl.sync.idx") || getOpcode(pc) == "vote" ||
        getOpcode(pc) == "mbarrier")
      return;
    for (Slot slot : program.code[pc].writes) {
      if (isUniform[slot])
        worklist.push_back(slot);
      isUniform[slot] = false;
    }
  };
  for (const Operation &operation : operations) {
    StringRef text = program.sites[program.code[operation.pc].site].text;
    bool isFloat = operation.resource <= Resource::Double &&
                   getOpcode(operation.pc) != "mov" &&
                   (mnemonics[operation.pc].contains(".f") ||
                    mnemonics[operation.pc].contains(".bf"));
    if (text.contains("%tid") || text.contains("%lane") || isFloat ||
        operation.isSkipped || mnemonics[operation.pc].starts_with("ldmatrix"))
      markVarying(operation.pc);
  }
  while (!worklist.empty()) {
    Slot slot = worklist.back();
    worklist.pop_back();
    for (uint32_t user : users[slot])
      markVarying(user);
  }
  return isUniform;
}

std::vector<bool> PtxFolder::run() {
  std::vector<bool> isUniform = findUniformSlots();
  for (Operation &operation : operations) {
    if (operation.observesOtherBlocks && getUsers(operation.pc).empty())
      operation.observesOtherBlocks = operation.isPoll = false;
    if (isArithmetic(operation.pc) && isRemovable(operation.pc))
      operation.kind = Kind::Folded;
    if (operation.kind == Kind::Folded)
      operation.setCost(Resource::None, 0, 0);
    else if (isArithmetic(operation.pc) && isUniform[operation.writes.front()])
      operation.resource = Resource::Scalar;
  }
  // Predicates have their own register file.
  for (const Operation &operation : operations)
    if (getOpcode(operation.pc) == "setp" ||
        mnemonics[operation.pc].ends_with(".pred"))
      for (Slot slot : operation.writes)
        isUniform[slot] = true;
  return isUniform;
}

std::vector<bool> foldPtx(const Program &program, const Chip &chip,
                          std::vector<Operation> &operations) {
  return PtxFolder(program, chip, operations).run();
}

} // namespace tilecore::sim::timing
