/* Written by `ckprof export`. manifest.json says what each plan is, and how it was chosen. */
#ifndef CKPROF_PLANS_H
#define CKPROF_PLANS_H

#include "ckprof.h"

static const int64_t ckprof_table_0[] = {16, 16};
static const int64_t ckprof_table_1[] = {16, 1};
static const int64_t ckprof_table_2[] = {1, 16};
static const ckprof_tensor ckprof_table_3[] = {{"a", "fp16", CKPROF_READ, 512, 2, ckprof_table_0, ckprof_table_1, NULL}, {"b", "fp16", CKPROF_READ, 512, 2, ckprof_table_0, ckprof_table_2, NULL}, {"c", "fp16", CKPROF_WRITTEN, 512, 2, ckprof_table_0, ckprof_table_1, NULL}};
static const uint8_t ckprof_table_4[] = {0, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 16, 0, 0, 0, 16, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0};
static const ckprof_place ckprof_table_5[] = {{24, 0, 0, NULL}, {64, 1, 0, NULL}, {104, 2, 0, NULL}};
static const ckprof_launch ckprof_table_6[] = {{"kernels/d37109d330ca1707fbc33983dba4dad0.hsaco", "ckprof_tiled", 1, 256, 20480, 160, ckprof_table_4, 3, ckprof_table_5}};

#define CKPROF_PLAN_COUNT 1
static const ckprof_plan ckprof_plans[] = {
  {"small", "gemm", "fp16 mk_nk, M=16 N=16 K=16", "705ff8b3249783db", 0, 3, ckprof_table_3, 1, ckprof_table_6}
};

static inline const ckprof_plan* ckprof_find(const char* name, const char* op) {
  return ckprof_search(ckprof_plans, CKPROF_PLAN_COUNT, name, op);
}

#endif
