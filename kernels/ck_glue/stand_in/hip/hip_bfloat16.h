// CK includes this header, but needs nothing from it beyond hip_runtime.h.
#pragma once

#include <hip/hip_runtime.h>
