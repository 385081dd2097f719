// CK chooses its workarounds by this version. The bundled clang is as recent as that of ROCm 7.
#pragma once

#define HIP_VERSION_MAJOR 7
#define HIP_VERSION_MINOR 0
#define HIP_VERSION_PATCH 0
