/* A user's program, as a library that a test can call. */
#include "ckprof_plans.h"

int run(const char* name, const char* op, const char* folder, void** addresses, void* workspace,
        hipStream_t stream) {
  ckprof_kernel kernel;
  int status = ckprof_load(&kernel, ckprof_find(name, op), folder);
  if (status) return status;
  for (int i = 0; i < kernel.plan->tensor_count; ++i) {
    const ckprof_tensor* tensor = &kernel.plan->tensors[i];
    if (tensor->contents) memcpy(addresses[i], tensor->contents, tensor->bytes);
  }
  status = ckprof_run(&kernel, addresses, workspace, stream);
  ckprof_unload(&kernel);
  return status;
}
