/* The part of ckprof.h that calls HIP. Compile with hipcc, or define __HIP_PLATFORM_AMD__ and link
 * with -lamdhip64. */
#include <hip/hip_runtime_api.h>

typedef hipModule_t ckprof_module;
typedef hipFunction_t ckprof_function;
typedef hipStream_t ckprof_stream;

#define CKPROF_INVALID ((int)hipErrorInvalidValue)
#define CKPROF_NO_MEMORY ((int)hipErrorOutOfMemory)

static inline int ckprof_driver_load(ckprof_module* module, ckprof_function* function,
                                     const char* path, const ckprof_launch* launch) {
  const hipError_t status = hipModuleLoad(module, path);
  return status ? status : hipModuleGetFunction(function, *module, launch->symbol);
}

static inline void ckprof_driver_unload(ckprof_module module) { (void)hipModuleUnload(module); }

/* No kernel for an AMD GPU has a tensor map. */
static inline int ckprof_driver_encode(void* to, const ckprof_map* map, uint64_t address) {
  (void)to, (void)map, (void)address;
  return CKPROF_INVALID;
}

/* All LDS of ckprof's own kernels is static, so they ask for none. */
static inline int ckprof_driver_launch(ckprof_function function, const ckprof_launch* launch,
                                       void** parameters, ckprof_stream stream) {
  const ckprof_foreign shape = ckprof_shape(launch, 0);
  return hipModuleLaunchKernel(function, shape.grid[0], shape.grid[1], shape.grid[2],
                               shape.block[0], shape.block[1], shape.block[2],
                               shape.dynamic_shared_bytes, stream, parameters, NULL);
}
