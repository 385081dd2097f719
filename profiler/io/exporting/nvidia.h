/* The part of ckprof.h that calls the CUDA driver. Link with -lcuda. */
#include <cuda.h>

typedef CUmodule ckprof_module;
typedef CUfunction ckprof_function;
typedef CUstream ckprof_stream;

#define CKPROF_INVALID ((int)CUDA_ERROR_INVALID_VALUE)
#define CKPROF_NO_MEMORY ((int)CUDA_ERROR_OUT_OF_MEMORY)

static inline int ckprof_driver_load(ckprof_module* module, ckprof_function* function,
                                     const char* path, const ckprof_launch* launch) {
  CUresult status = cuModuleLoad(module, path);
  if (!status) status = cuModuleGetFunction(function, *module, launch->symbol);
  if (status) return status;
  return cuFuncSetAttribute(*function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                            (int)ckprof_shape(launch, launch->shared_bytes).dynamic_shared_bytes);
}

static inline void ckprof_driver_unload(ckprof_module module) { cuModuleUnload(module); }

static inline int ckprof_driver_encode(void* to, const ckprof_map* map, uint64_t address) {
  unsigned char room[2 * sizeof(CUtensorMap)];
  CUtensorMap* encoded = (CUtensorMap*)(room + -(uintptr_t)room % sizeof(CUtensorMap));
  const uint32_t size = map->element_bytes, line_bytes = map->box[0] * size;
  const CUtensorMapDataType type = size == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                                   : size == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                   : size == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32
                                               : CU_TENSOR_MAP_DATA_TYPE_UINT64;
  const CUtensorMapSwizzle swizzle = line_bytes == 32   ? CU_TENSOR_MAP_SWIZZLE_32B
                                     : line_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                        : CU_TENSOR_MAP_SWIZZLE_128B;
  void* start = (void*)(uintptr_t)address;
  const CUresult status =
      map->has_window
          ? cuTensorMapEncodeIm2col(
                encoded, type, map->rank, start, map->sizes, map->stride_bytes, map->lower,
                map->upper, map->box[0], map->box[1], map->steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
          : cuTensorMapEncodeTiled(encoded, type, map->rank, start, map->sizes, map->stride_bytes,
                                   map->box, map->steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                                   CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                   CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  memcpy(to, encoded, sizeof *encoded);
  return status;
}

static inline int ckprof_driver_launch(ckprof_function function, const ckprof_launch* launch,
                                       void** parameters, ckprof_stream stream) {
  const ckprof_foreign shape = ckprof_shape(launch, launch->shared_bytes);
  return cuLaunchKernel(function, shape.grid[0], shape.grid[1], shape.grid[2], shape.block[0],
                        shape.block[1], shape.block[2], shape.dynamic_shared_bytes, stream,
                        parameters, NULL);
}
