// Stands in for Nsight: it appends each NVTX call to the file that OUTLIVE_TEST_RANGES names.

#include <nvtx3/nvToolsExt.h>

#include <cstdlib>
#include <fstream>
#include <string>

namespace {

void note(const std::string& line) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  std::ofstream(std::getenv("OUTLIVE_TEST_RANGES"), std::ios::app) << line + '\n';
}

nvtxRangeId_t begin(const char* name) {
  note("begin " + std::string(name));
  return 7;
}

void end(nvtxRangeId_t range) { note("end " + std::to_string(range)); }

int push(const char* name) {
  note("push " + std::string(name));
  return 0;
}

int pop() {
  note("pop");
  return 0;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtx2(
    NvtxGetExportTableFunc_t exported) {
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  static_cast<const NvtxExportTableCallbacks*>(exported(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
  *table[NVTX_CBID_CORE_RangeStartA] = reinterpret_cast<NvtxFunctionPointer>(begin);
  *table[NVTX_CBID_CORE_RangeEnd] = reinterpret_cast<NvtxFunctionPointer>(end);
  *table[NVTX_CBID_CORE_RangePushA] = reinterpret_cast<NvtxFunctionPointer>(push);
  *table[NVTX_CBID_CORE_RangePop] = reinterpret_cast<NvtxFunctionPointer>(pop);
  return 1;
}
