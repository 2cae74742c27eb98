// All ops. Options that layers share are in the namespace tarn, and the others beside their ops.
#pragma once

#include <tarn/ops/attention.hpp>
#include <tarn/ops/collectives.hpp>
#include <tarn/ops/conv.hpp>
#include <tarn/ops/elementwise.hpp>
#include <tarn/ops/image.hpp>
#include <tarn/ops/matmul.hpp>
#include <tarn/ops/norm.hpp>
#include <tarn/ops/patches.hpp>
#include <tarn/ops/pooling.hpp>
#include <tarn/ops/random.hpp>
#include <tarn/ops/reduce.hpp>
#include <tarn/ops/sequence.hpp>
#include <tarn/ops/shape.hpp>
