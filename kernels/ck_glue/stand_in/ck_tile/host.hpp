// Takes the place of CK's header of this name, which brings in all of its references for the CPU.
#pragma once

#include "ck_tile/host/concat.hpp"
#include "ck_tile/host/device_prop.hpp"
#include "ck_tile/host/kernel_launch.hpp"
#include "ck_tile/host/stream_utils.hpp"
