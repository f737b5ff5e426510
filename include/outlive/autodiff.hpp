#pragma once

/// \file
/// This header includes all that records, differentiates, interprets and emits. None of it needs a
/// Device.

#include <outlive/files.hpp>
#include <outlive/kernel_call.hpp>
#include <outlive/nn/gpt.hpp>
#include <outlive/nn/layers.hpp>
#include <outlive/nn/optimizers.hpp>
#include <outlive/ops.hpp>
#include <outlive/stablehlo.hpp>
#include <outlive/transforms.hpp>
