//===- Module.cpp - Reads the ELF file of a code object -------------------===//

#include "Hsaco/Module.h"

#include "llvm/BinaryFormat/MsgPackDocument.h"
#include "llvm/DebugInfo/DWARF/DWARFContext.h"
#include "llvm/DebugInfo/DWARF/DWARFDebugLine.h"
#include "llvm/Object/ELFObjectFile.h"

namespace tilecore::sim::hsaco {

namespace elf = llvm::ELF;
using llvm::StringRef;
using llvm::msgpack::DocNode;
using ObjectFile = llvm::object::ELF64LEObjectFile;

void Module::fail(const std::string &message) const {
  throw Error(formatText("{0}: error: {1}", fileName, message));
}

template <typename T>
static T unwrap(const Module &module, llvm::Expected<T> value) {
  if (!value)
    module.fail("invalid code object: " + toString(value.takeError()));
  return std::move(*value);
}

static void checkHeader(const Module &module, const ObjectFile &object) {
  const auto &header = object.getELFFile().getHeader();
  if (header.e_machine != elf::EM_AMDGPU ||
      header.e_ident[elf::EI_OSABI] != elf::ELFOSABI_AMDGPU_HSA)
    module.fail("the file is not a code object for amdgcn-amd-amdhsa");
  if (header.e_type != elf::ET_DYN)
    module.fail("the code object must be linked, as by 'ld.lld -shared'");
  // LLVM's own lookup aborts on an unassigned number.
  static const std::map<unsigned, StringRef> kProcessors{
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX942, "gfx942"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX1100, "gfx1100"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX1101, "gfx1101"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX1102, "gfx1102"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX1103, "gfx1103"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX1150, "gfx1150"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX1151, "gfx1151"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX1152, "gfx1152"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX1153, "gfx1153"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX1200, "gfx1200"},
      {elf::EF_AMDGPU_MACH_AMDGCN_GFX1201, "gfx1201"},
  };
  auto entry = kProcessors.find(header.e_flags & elf::EF_AMDGPU_MACH);
  StringRef actual =
      entry == kProcessors.end() ? "an unsupported processor" : entry->second;
  if (actual != module.processor)
    module.fail(formatText("the code object is for {0}, but the target is {1}",
                           actual, module.processor));
}

static void readSegments(Module &module, const ObjectFile &object) {
  constexpr uint64_t kMaxImageBytes = 1 << 30;
  const auto &file = object.getELFFile();
  for (const auto &segment : unwrap(module, file.program_headers())) {
    if (segment.p_type != elf::PT_LOAD)
      continue;
    llvm::ArrayRef bytes = unwrap(module, file.getSegmentContents(segment));
    uint64_t size = std::max<uint64_t>(segment.p_memsz, bytes.size());
    if (size > kMaxImageBytes || segment.p_vaddr > kMaxImageBytes - size)
      module.fail(formatText("a segment ends past the limit of {0} bytes",
                             kMaxImageBytes));
    module.image.resize(
        std::max<uint64_t>(module.image.size(), segment.p_vaddr + size));
    std::ranges::copy(bytes, module.image.data() + segment.p_vaddr);
  }
}

static void readRelocations(Module &module, const ObjectFile &object,
                            const llvm::object::ELF64LE::Shdr &section) {
  const auto &file = object.getELFFile();
  for (const auto &entry : unwrap(module, file.relas(section))) {
    uint32_t type = entry.getType(/*isMips64EL=*/false);
    const auto *symbol = unwrap(
        module, file.getRelocationSymbol(
                    entry, unwrap(module, file.getSection(section.sh_link))));
    if (type != elf::R_AMDGPU_RELATIVE64 &&
        (type != elf::R_AMDGPU_ABS64 || !symbol || symbol->isUndefined()))
      module.fail(formatText("the {0} relocation at {1:x} is unsupported, or "
                             "refers to an undefined symbol",
                             file.getRelocationTypeName(type),
                             uint64_t{entry.r_offset}));
    std::ignore = module.getBytes(entry.r_offset, sizeof(uint64_t));
    module.relocations.push_back(
        {entry.r_offset, (symbol ? uint64_t{symbol->st_value} : 0) +
                             static_cast<uint64_t>(entry.r_addend)});
  }
}

/// Reads the functions, and returns the addresses of all symbols.
static llvm::StringMap<uint64_t> readSymbols(Module &module,
                                             const ObjectFile &object) {
  llvm::StringMap<uint64_t> addresses;
  for (auto symbols :
       {object.getDynamicSymbolIterators(),
        llvm::object::ELFObjectFileBase::elf_symbol_iterator_range(
            object.symbols())}) {
    for (llvm::object::ELFSymbolRef symbol : symbols) {
      uint64_t address = unwrap(module, symbol.getValue());
      addresses.try_emplace(unwrap(module, symbol.getName()), address);
      auto section = unwrap(module, symbol.getSection());
      if (symbol.getELFType() != elf::STT_FUNC ||
          section == object.section_end())
        continue;
      // Handwritten assembly often gives no size.
      module.functions[address].end =
          symbol.getSize() ? address + symbol.getSize()
                           : section->getAddress() + section->getSize();
    }
  }
  uint64_t nextStart = UINT64_MAX;
  for (auto &[start, function] : llvm::reverse(module.functions))
    function.end = std::min(function.end, std::exchange(nextStart, start));
  return addresses;
}

namespace {
/// Accesses to the metadata, which yield zero or nothing on a type mismatch.
struct MetadataNode {
  MetadataNode operator[](StringRef key) {
    return {hasKind(llvm::msgpack::Type::Map) ? node.getMap()[key] : DocNode()};
  }
  bool hasKind(llvm::msgpack::Type kind) const {
    return !node.isEmpty() && node.getKind() == kind;
  }
  uint32_t getNumber() const {
    return hasKind(llvm::msgpack::Type::UInt) ? node.getUInt() : 0;
  }
  StringRef getString() const {
    return hasKind(llvm::msgpack::Type::String) ? node.getString() : "";
  }
  std::vector<MetadataNode> getElements() {
    std::vector<MetadataNode> elements;
    if (hasKind(llvm::msgpack::Type::Array))
      for (DocNode element : node.getArray())
        elements.push_back({element});
    return elements;
  }

  DocNode node;
};
} // namespace

static KernelMetadata readKernel(const Module &module, MetadataNode node) {
  constexpr uint32_t kMaxParameterBytes = 1 << 16;
  KernelMetadata kernel{
      .parameterBytes = node[".kernarg_segment_size"].getNumber(),
      .maxThreads = node[".max_flat_workgroup_size"].getNumber()};
  for (auto [extent, element] : llvm::zip(
           kernel.requiredBlock, node[".reqd_workgroup_size"].getElements()))
    extent = element.getNumber();
  for (MetadataNode argument : node[".args"].getElements()) {
    StringRef kind = argument[".value_kind"].getString();
    uint32_t offset = argument[".offset"].getNumber();
    // The hidden arguments of earlier versions are all zero or null.
    if (kind == "hidden_block_count_x")
      kernel.parameterBytes = offset;
    else if (kind == "hidden_hostcall_buffer" && offset < kMaxParameterBytes)
      kernel.hostcallOffset = offset;
    else if (!kind.starts_with("hidden_"))
      kernel.parameters.push_back({offset, argument[".size"].getNumber()});
  }
  if (kernel.parameterBytes > kMaxParameterBytes ||
      llvm::any_of(kernel.parameters, [&](Program::Parameter parameter) {
        return uint64_t{parameter.offset} + parameter.bytes >
               kernel.parameterBytes;
      }))
    module.fail(formatText(
        "the arguments of '{0}' must be within its kernarg segment of {1} "
        "bytes, which must not exceed {2}",
        node[".name"].getString(), kernel.parameterBytes, kMaxParameterBytes));
  return kernel;
}

static void readMetadata(Module &module, const ObjectFile &object,
                         const llvm::object::ELF64LE::Shdr &section,
                         const llvm::StringMap<uint64_t> &symbols) {
  std::vector<StringRef> blobs;
  llvm::Error error = llvm::Error::success();
  for (const auto &note : object.getELFFile().notes(section, error))
    if (note.getType() == elf::NT_AMDGPU_METADATA)
      blobs.push_back(note.getDescAsStringRef(4));
  if (error)
    module.fail("invalid code object: " + toString(std::move(error)));
  for (StringRef blob : blobs) {
    llvm::msgpack::Document document;
    if (!document.readFromBlob(blob, /*Multi=*/false))
      module.fail("the metadata note is not valid MessagePack");
    for (MetadataNode node :
         MetadataNode{document.getRoot()}["amdhsa.kernels"].getElements()) {
      StringRef name = node[".name"].getString();
      StringRef descriptor = node[".symbol"].getString();
      if (!symbols.contains(descriptor))
        module.fail(
            formatText("the kernel descriptor '{0}' of '{1}' is missing",
                       descriptor, name));
      module.kernels[name] = readKernel(module, node);
      module.kernels[name].descriptorAddress = symbols.at(descriptor);
      descriptor.consume_back(".kd");
      if (auto function = module.functions.find(symbols.lookup(descriptor));
          function != module.functions.end())
        function->second.isKernel = true;
    }
  }
}

/// Reads pairs of an 8-byte address and a null-terminated string.
static void readTrapMessages(Module &module, StringRef contents) {
  while (contents.size() > sizeof(uint64_t)) {
    auto [message, rest] = contents.drop_front(sizeof(uint64_t)).split('\0');
    module.trapMessages[loadBytes<uint64_t>(contents.data())] = message;
    contents = rest;
  }
}

/// Reads .debug_line, which needs no compile unit. Errors only lose locations.
static void readSourceLocations(Module &module, const ObjectFile &object) {
  auto ignoreError = [](llvm::Error error) { consumeError(std::move(error)); };
  std::unique_ptr<llvm::DWARFContext> context = llvm::DWARFContext::create(
      object, llvm::DWARFContext::ProcessDebugRelocations::Ignore, nullptr, "",
      ignoreError, ignoreError);
  const llvm::DWARFObject &sections = context->getDWARFObj();
  llvm::DWARFDataExtractor data(sections, sections.getLineSection(),
                                /*IsLittleEndian=*/true, sizeof(uint64_t));
  llvm::DWARFDebugLine::SectionParser parser(data, *context,
                                             context->normal_units());
  for (unsigned index = 0; !parser.done(); ++index) {
    const char *directory =
        index < context->getNumCompileUnits()
            ? context->getUnitAtIndex(index)->getCompilationDir()
            : nullptr;
    llvm::DWARFDebugLine::LineTable table =
        parser.parseNext(ignoreError, ignoreError);
    for (const llvm::DWARFDebugLine::Row &row : table.Rows) {
      std::string &location = module.sourceLocations[row.Address.Address];
      std::string path;
      if (row.Line && !row.EndSequence &&
          table.getFileNameByIndex(
              row.File, directory,
              llvm::DILineInfoSpecifier::FileLineInfoKind::AbsoluteFilePath,
              path))
        location = formatText("{0}:{1}:{2}", path, row.Line, row.Column);
    }
  }
}

Module::Module(const std::string &contents, std::string fileName,
               std::string processor, GlobalMemory &memory)
    : fileName(std::move(fileName)), processor(std::move(processor)),
      family(*amdgpu::findFamily(this->processor)), memory(memory) {
  ObjectFile object =
      unwrap(*this, ObjectFile::create({contents, this->fileName}));
  checkHeader(*this, object);
  readSegments(*this, object);
  llvm::StringMap<uint64_t> symbols = readSymbols(*this, object);
  const auto &file = object.getELFFile();
  for (const auto &section : unwrap(*this, file.sections())) {
    if (section.sh_type == elf::SHT_NOTE)
      readMetadata(*this, object, section, symbols);
    else if (section.sh_type == elf::SHT_RELA &&
             section.sh_flags & elf::SHF_ALLOC)
      readRelocations(*this, object, section);
    else if (unwrap(*this, file.getSectionName(section)) == ".tilecore.traps")
      readTrapMessages(*this, llvm::toStringRef(unwrap(
                                  *this, file.getSectionContents(section))));
  }
  readSourceLocations(*this, object);
}

llvm::ArrayRef<uint8_t> Module::getBytes(uint64_t address,
                                         uint64_t size) const {
  if (address > image.size() || size > image.size() - address)
    fail(formatText("{0} bytes at {1:x} are outside the loadable segments",
                    size, address));
  return llvm::ArrayRef(image).slice(address, size);
}

uint64_t Module::getLoadAddress() {
  if (loadAddress)
    return loadAddress;
  // Code for gfx12 sign-extends the program counter from 48 bits.
  while ((loadAddress = memory.allocate(image.size())) >> 47)
    memory.free(loadAddress);
  std::byte *bytes = memory.getForWrite(loadAddress, image.size());
  std::memcpy(bytes, image.data(), image.size());
  for (auto [address, target] : relocations) {
    uint64_t pointer = loadAddress + target;
    std::memcpy(bytes + address, &pointer, sizeof(pointer));
  }
  return loadAddress;
}

} // namespace tilecore::sim::hsaco
