#pragma once

// The stack behind `apply`. Each thread has its own.

#include <tarn/op.hpp>
#include <tarn/variable.hpp>

namespace tarn {

/// Sees each op and variable access of its thread while it lives. During a handler the stack ends below the handler's
/// owner, so the handler passes work on with plain calls, and the levels below see that work as ordinary ops.
class Interpreter {
 public:
  Interpreter();
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  virtual ~Interpreter() { leave(); }

  /// Takes it off the stack before its end.
  void leave();

  virtual Tensors handle(const OpPtr& op, const Tensors& inputs) { return tarn::apply(op, inputs); }
  virtual Tensor read(const Variable& variable) { return variable.value(); }
  virtual void assign(const Variable& variable, const Tensor& value) { variable.assign(value); }
  virtual bool is_recording() const { return false; }
  /// Whether gradients may be asked for with respect to this very tensor.
  virtual bool watches(const Tensor& /*tensor*/) const { return false; }

  /// Grows with each interpreter that the process makes.
  int64_t serial() const { return serial_; }
  static int64_t next_serial();
  static Interpreter* top();
  Interpreter* below() const { return below_; }

  /// Hides the top interpreter while it handles a call.
  class Lowered {
   public:
    Lowered();
    Lowered(const Lowered&) = delete;
    Lowered& operator=(const Lowered&) = delete;
    ~Lowered();
    Interpreter* operator->() const { return handler_; }

   private:
    Interpreter* handler_;
  };

  /// Hides the whole stack, for work that is no part of the computation under way, such as building a layer.
  class Suspended {
   public:
    Suspended();
    Suspended(const Suspended&) = delete;
    Suspended& operator=(const Suspended&) = delete;
    ~Suspended();

   private:
    Interpreter* top_;
  };

 private:
  Interpreter* below_;
  int64_t serial_;
};

/// Whether any tape on this thread is recording.
bool is_recording();
bool is_watched(const Tensor& tensor);

/// Checks the inputs, and calls the op's `infer` with its name in front of any error.
Specs infer_outputs(const Op& op, const Tensors& inputs);

/// Assigns op(variables..., others...) to the variables, in their own buffers when nothing else can see those.
void apply_in_place(const OpPtr& op, const Variables& variables, const Tensors& others);

/// While it lives, nothing runs: ops and variables give placeholders, whose sizes may be free.
class ShapeInference final : public Interpreter {
 public:
  Tensors handle(const OpPtr& op, const Tensors& inputs) override;
  Tensor read(const Variable& variable) override;
  void assign(const Variable& /*variable*/, const Tensor& /*value*/) override {}
};

}  // namespace tarn
