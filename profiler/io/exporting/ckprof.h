/* Runs kernels that `ckprof export` wrote, from C99 or C++. Include "ckprof_plans.h", which lists
 * them. There is nothing to link but the GPU's driver.
 *
 *   ckprof_kernel kernel;
 *   ckprof_load(&kernel, ckprof_find("conv1", NULL), "folder");
 *   ckprof_run(&kernel, addresses, workspace, stream);
 *   ckprof_unload(&kernel);
 *
 * Each call returns the driver's status, which is 0 for success, and needs the device's context to
 * be current. */
#ifndef CKPROF_H
#define CKPROF_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CKPROF_FORMAT 2
#define CKPROF_MOST_ARGUMENT_BYTES 131072
#define CKPROF_MOST_PARAMETERS 256

enum { CKPROF_READ = 1, CKPROF_WRITTEN = 2 };

typedef struct {
  const char* name;
  const char* dtype;
  int access;     /* CKPROF_READ, CKPROF_WRITTEN, or both for a tensor that is changed in place. */
  uint64_t bytes; /* From the first element to the last. It must start on a multiple of 16. */
  int rank;
  const int64_t* shape;
  const int64_t* strides; /* In elements. */
  const void* contents;   /* What to upload, for a table that follows from the problem; or NULL. */
} ckprof_tensor;

/* A tensor as Hopper's TMA addresses it. The first axis is the contiguous one. */
typedef struct {
  uint32_t element_bytes, rank, has_window;
  uint64_t sizes[5], stride_bytes[4];
  uint32_t box[5], steps[5];
  int lower[3], upper[3];
} ckprof_map;

/* A member of a launch's argument that depends on an address. */
typedef struct {
  uint32_t offset;
  int tensor; /* An index into the plan's tensors, or -1 for the workspace. */
  uint64_t start_bytes;
  const ckprof_map* map; /* NULL for a plain pointer. */
} ckprof_place;

/* The shape and the parameters of a HIP, CUDA, CK Tile or Triton kernel. */
typedef struct {
  uint32_t grid[3], block[3], dynamic_shared_bytes;
  int parameter_count;
  const uint32_t* parameter_offsets; /* Where each starts in the launch's argument. */
} ckprof_foreign;

typedef struct {
  const char* file;
  const char* symbol;
  uint32_t blocks, threads, shared_bytes, argument_bytes;
  const void* argument;
  int place_count;
  const ckprof_place* places;
  const ckprof_foreign* foreign; /* NULL for ckprof's own kernels, which take one struct. */
} ckprof_launch;

typedef struct {
  const char* name; /* The problem's label, or else its description. */
  const char* op;
  const char* problem;
  const char* uid;
  uint64_t workspace_bytes;
  int tensor_count;
  const ckprof_tensor* tensors;
  int launch_count;
  const ckprof_launch* launches;
} ckprof_plan;

/* Any launch in the terms of a foreign one. `own_shared_bytes` is for ckprof's own kernels. */
static inline ckprof_foreign ckprof_shape(const ckprof_launch* launch, uint32_t own_shared_bytes) {
  static const uint32_t start = 0;
  const ckprof_foreign own = {
      {launch->blocks, 1, 1}, {launch->threads, 1, 1}, own_shared_bytes, 1, &start};
  return launch->foreign ? *launch->foreign : own;
}

#include "ckprof_driver.h"

typedef struct {
  ckprof_module module;
  ckprof_function function;
} ckprof_loaded;

typedef struct {
  const ckprof_plan* plan;
  ckprof_loaded* loaded; /* One for each launch. */
} ckprof_kernel;

/* The first of `plans` with this name and, unless it is NULL, this operation; or NULL. */
static inline const ckprof_plan* ckprof_search(const ckprof_plan* plans, int count,
                                               const char* name, const char* op) {
  for (int i = 0; i < count; ++i) {
    if (!strcmp(plans[i].name, name) && (!op || !strcmp(plans[i].op, op))) return &plans[i];
  }
  return NULL;
}

/* Only when no launch of it is still running. */
static inline void ckprof_unload(ckprof_kernel* kernel) {
  for (int i = 0; kernel->loaded && i < kernel->plan->launch_count; ++i) {
    if (kernel->loaded[i].module) ckprof_driver_unload(kernel->loaded[i].module);
  }
  free(kernel->loaded);
  kernel->loaded = NULL;
}

/* `folder` is the export's. After a failure there is nothing to unload. */
static inline int ckprof_load(ckprof_kernel* kernel, const ckprof_plan* plan, const char* folder) {
  int status = 0;
  kernel->plan = plan;
  kernel->loaded = NULL;
  if (!plan) return CKPROF_INVALID;
  kernel->loaded = (ckprof_loaded*)calloc(plan->launch_count + 1, sizeof(ckprof_loaded));
  if (!kernel->loaded) return CKPROF_NO_MEMORY;
  for (int i = 0; !status && i < plan->launch_count; ++i) {
    char path[4096];
    const int length = snprintf(path, sizeof path, "%s/%s", folder, plan->launches[i].file);
    status = length >= (int)sizeof path
                 ? CKPROF_INVALID
                 : ckprof_driver_load(&kernel->loaded[i].module, &kernel->loaded[i].function, path,
                                      &plan->launches[i]);
  }
  if (status) ckprof_unload(kernel);
  return status;
}

/* Enqueues the launches. `addresses` holds a device address for each of the plan's tensors, and
 * `workspace` one of `workspace_bytes`, with any contents. This neither allocates nor waits, so a
 * graph may capture it. Threads may share a kernel, but not a workspace. */
static inline int ckprof_run(const ckprof_kernel* kernel, void* const* addresses, void* workspace,
                             ckprof_stream stream) {
  const ckprof_plan* plan = kernel->plan;
  if (!kernel->loaded || (plan->workspace_bytes && (!workspace || (uintptr_t)workspace % 16))) {
    return CKPROF_INVALID;
  }
  for (int i = 0; i < plan->tensor_count; ++i) {
    const uintptr_t address = (uintptr_t)addresses[i];
    if (plan->tensors[i].bytes && (!address || address % 16)) return CKPROF_INVALID;
  }
  for (int i = 0; i < plan->launch_count; ++i) {
    const ckprof_launch* launch = &plan->launches[i];
    unsigned char argument[CKPROF_MOST_ARGUMENT_BYTES];
    void* parameters[CKPROF_MOST_PARAMETERS];
    const ckprof_foreign shape = ckprof_shape(launch, 0);
    int status = 0;
    if (launch->argument_bytes > sizeof argument || shape.parameter_count > CKPROF_MOST_PARAMETERS)
      return CKPROF_INVALID;
    memcpy(argument, launch->argument, launch->argument_bytes);
    for (int p = 0; p < shape.parameter_count; ++p) {
      parameters[p] = argument + shape.parameter_offsets[p];
    }
    for (int p = 0; !status && p < launch->place_count; ++p) {
      const ckprof_place* place = &launch->places[p];
      const void* base = place->tensor < 0 ? workspace : addresses[place->tensor];
      const uint64_t address = (uintptr_t)base + place->start_bytes;
      memcpy(argument + place->offset, &address, sizeof address);
      if (place->map) status = ckprof_driver_encode(argument + place->offset, place->map, address);
    }
    if (!status)
      status = ckprof_driver_launch(kernel->loaded[i].function, launch, parameters, stream);
    if (status) return status;
  }
  return 0;
}

#endif
