/* The little of HIP that an export calls, with HIP's signatures. A test answers the launches. */
#include <stdio.h>

typedef enum {
  hipSuccess = 0,
  hipErrorInvalidValue = 1,
  hipErrorOutOfMemory = 2,
  hipErrorFileNotFound = 301
} hipError_t;
typedef struct Module* hipModule_t;
typedef struct Module* hipFunction_t;
typedef struct Stream* hipStream_t;

struct Module {
  char path[4096], symbol[256];
};

int loaded_modules;
void (*on_launch)(const char* path, const char* symbol, unsigned blocks, unsigned threads,
                  void* argument, hipStream_t stream);
/* If this is set, it takes every launch. `shape` is the grid, the block and the dynamic LDS. */
void (*on_any_launch)(const char* path, const char* symbol, unsigned* shape, void** parameters);

static hipError_t hipModuleLoad(hipModule_t* module, const char* path) {
  FILE* file = fopen(path, "rb");
  if (!file) return hipErrorFileNotFound;
  fclose(file);
  *module = (hipModule_t)malloc(sizeof **module);
  strcpy((*module)->path, path);
  ++loaded_modules;
  return hipSuccess;
}

static hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module,
                                       const char* symbol) {
  strcpy(module->symbol, symbol);
  *function = module;
  return hipSuccess;
}

static hipError_t hipModuleUnload(hipModule_t module) {
  free(module);
  --loaded_modules;
  return hipSuccess;
}

static hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned x, unsigned y, unsigned z,
                                        unsigned threads_x, unsigned threads_y, unsigned threads_z,
                                        unsigned shared_bytes, hipStream_t stream,
                                        void** parameters, void** extra) {
  if (on_any_launch) {
    unsigned shape[] = {x, y, z, threads_x, threads_y, threads_z, shared_bytes};
    on_any_launch(function->path, function->symbol, shape, parameters);
    return hipSuccess;
  }
  if (y * z * threads_y * threads_z != 1 || shared_bytes || extra) return hipErrorInvalidValue;
  on_launch(function->path, function->symbol, x, threads_x, parameters[0], stream);
  return hipSuccess;
}
