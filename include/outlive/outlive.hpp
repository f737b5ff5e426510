#pragma once

/// \file
/// This header includes all of the public API. What lies in `detail` is no part of it.
///
/// A class says who owns it and which threads may use it. A type that does not is a plain value, as
/// an int is. Threads may read one at once, and one that writes needs it to itself.

#include <outlive/autodiff.hpp>
#include <outlive/batcher.hpp>
#include <outlive/blas.hpp>
#include <outlive/blaslt.hpp>
#include <outlive/collective.hpp>
#include <outlive/device.hpp>
#include <outlive/dnn.hpp>
#include <outlive/fft.hpp>
#include <outlive/journal.hpp>
#include <outlive/llm.hpp>
#include <outlive/machine.hpp>
#include <outlive/nn/trainer.hpp>
#include <outlive/observe.hpp>
#include <outlive/pipeline.hpp>
#include <outlive/placement.hpp>
#include <outlive/plan.hpp>
#include <outlive/random.hpp>
#include <outlive/solver.hpp>
#include <outlive/sparse.hpp>
#include <outlive/task.hpp>
#include <outlive/tensor.hpp>
#include <outlive/version.hpp>
#include <outlive/when_all.hpp>
