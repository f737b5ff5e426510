#pragma once

#include <outlive/autodiff.hpp>
#include <outlive/blas.hpp>
#include <outlive/blaslt.hpp>
#include <outlive/device.hpp>
#include <outlive/dnn.hpp>
#include <outlive/fft.hpp>
#include <outlive/nn/trainer.hpp>
#include <outlive/plan.hpp>
#include <outlive/random.hpp>
#include <outlive/solver.hpp>
#include <outlive/sparse.hpp>
#include <outlive/task.hpp>
#include <outlive/tensor.hpp>
#include <outlive/when_all.hpp>
