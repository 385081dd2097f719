// Runs every plan of an export on an NVIDIA GPU, with no Python.
//
//   ckprof export --from layers.txt --out kernels
//   c++ main.cpp -Ikernels -I/usr/local/cuda/include -lcuda -o main
//   ./main kernels data
//
// Plan 0 reads its input x from data/0.x, and writes its output y to data/0.y. An input that has no
// file is zero.
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "ckprof_plans.h"

namespace {

void require(int status) {
  const char* name = "an unknown error";
  cuGetErrorName(static_cast<CUresult>(status), &name);
  if (status) throw std::runtime_error(name);
}

struct DeviceMemory {
  CUdeviceptr address = 0;

  explicit DeviceMemory(uint64_t bytes) { require(cuMemAlloc(&address, bytes ? bytes : 1)); }
  DeviceMemory(DeviceMemory&& other) noexcept { std::swap(address, other.address); }
  ~DeviceMemory() {
    if (address) cuMemFree(address);
  }

  void* pointer() const { return reinterpret_cast<void*>(address); }
};

void run(const ckprof_plan& plan, const char* folder, const std::string& data_prefix) {
  ckprof_kernel kernel;
  require(ckprof_load(&kernel, &plan, folder));

  std::vector<DeviceMemory> memory;
  std::vector<void*> addresses;
  for (int i = 0; i < plan.tensor_count; ++i) {
    const ckprof_tensor& tensor = plan.tensors[i];
    std::vector<char> host(tensor.bytes);
    if (tensor.access & CKPROF_READ) {
      std::ifstream(data_prefix + tensor.name, std::ios::binary).read(host.data(), host.size());
    }
    const DeviceMemory& own = memory.emplace_back(tensor.bytes);
    require(
        cuMemcpyHtoD(own.address, tensor.contents ? tensor.contents : host.data(), host.size()));
    addresses.push_back(own.pointer());
  }

  const DeviceMemory workspace(plan.workspace_bytes);
  require(ckprof_run(&kernel, addresses.data(), workspace.pointer(), nullptr));
  require(cuCtxSynchronize());

  for (int i = 0; i < plan.tensor_count; ++i) {
    const ckprof_tensor& tensor = plan.tensors[i];
    if (!(tensor.access & CKPROF_WRITTEN)) continue;
    std::vector<char> host(tensor.bytes);
    require(cuMemcpyDtoH(host.data(), memory[i].address, host.size()));
    std::ofstream file(data_prefix + tensor.name, std::ios::binary);
    if (!file.write(host.data(), host.size())) {
      throw std::runtime_error("cannot write " + data_prefix + tensor.name);
    }
  }
  ckprof_unload(&kernel);
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 3) throw std::runtime_error("give the export's folder, and one for the data");
  CUdevice device;
  CUcontext context;
  require(cuInit(0));
  require(cuDeviceGet(&device, 0));
  require(cuDevicePrimaryCtxRetain(&context, device));
  require(cuCtxSetCurrent(context));
  for (int i = 0; i < CKPROF_PLAN_COUNT; ++i) {
    run(ckprof_plans[i], arguments[1], std::string(arguments[2]) + "/" + std::to_string(i) + ".");
    std::cout << "ran " << ckprof_plans[i].uid << ": " << ckprof_plans[i].problem << "\n";
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
