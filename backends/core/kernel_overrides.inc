// The kernels of Backend, declared as overrides. Include this in the class body of a backend that has all of them.

void fill(double value, Out y) override;
void cast(In x, Out y) override;
void copy(const Shape& block, const Layout& from, const Layout& to, In x, Out y) override;
void gather(In x, In indices, Out y) override;
void scatter_add(In x, In indices, Out y) override;
void unary(Unary code, In x, Out y) override;
void binary(Binary code, In a, In b, Out y) override;
void select(In condition, In a, In b, Out y) override;
void reduce(Reduction code, AxisSplit split, In x, Out y) override;
void arg_reduce(Reduction code, AxisSplit split, In x, Out y) override;
void softmax(bool take_log, In x, Out y) override;
void matmul(const MatmulGeometry& geometry, In a, In b, Out y) override;
void conv(const ConvGeometry& geometry, bool relu, In x, In kernel, In bias, Out y) override;
void conv_input_gradient(const ConvGeometry& geometry, In dy, In kernel, Out dx) override;
void conv_filter_gradient(const ConvGeometry& geometry, In x, In dy, Out dkernel) override;
void max_pool(const PoolGeometry& geometry, In x, Out y, Out indices) override;
void max_pool_gradient(const PoolGeometry& geometry, In dy, In indices, Out dx) override;
void average_pool(const PoolGeometry& geometry, In x, Out y) override;
void average_pool_gradient(const PoolGeometry& geometry, In dy, Out dx) override;
void lp_pool(const PoolGeometry& geometry, double power, In x, Out y) override;
void lp_pool_gradient(const PoolGeometry& geometry, double power, In x, In dy, Out dx) override;
void channel_moments(AxisSplit split, In x, Out mean, Out variance) override;
void batch_norm(AxisSplit split, bool relu, In x, In mean, In inverse_deviation, In gamma, In beta, In residual,
                Out y) override;
void batch_norm_sums(AxisSplit split, In dy, In x, In mean, Out plain, Out centered) override;
void batch_norm_gradient(AxisSplit split, In dy, In x, In mean, In a, In b, In c, Out dx) override;
void random(Distribution distribution, int64_t sample_size, In key, Out y) override;
void optimizer_step(const UpdateRule& rule, In rates, In enabled, std::span<const In> gradients,
                    std::span<const In> state, std::span<const Out> next) override;
