/* Bare metal, on QEMU's board mps2-an386. Files and the exit status reach the host through semihosting. */
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#include "net.h"

extern char stack_top[];
void initialise_monitor_handles(void);
void reset(void);

static float input[NET_INPUT_SIZE];
static float output[NET_OUTPUT_SIZE];
static float workspace[NET_WORKSPACE_SIZE];

static int predict_from_file(void) {
  FILE* from = fopen("input", "rb");
  FILE* to = fopen("output", "wb");
  if (from == NULL || to == NULL || fread(input, sizeof input, 1, from) != 1) return 1;
  net_predict(input, output, workspace);
  return fwrite(output, sizeof output, 1, to) != 1 || fclose(to) != 0;
}

void reset(void) {
  volatile uint32_t* const coprocessor_access = (volatile uint32_t*)0xE000ED88u;
  const uint32_t floating_point_unit = 0xFu << 20;
  *coprocessor_access |= floating_point_unit;
  initialise_monitor_handles();
  _exit(predict_from_file());
}

__attribute__((section(".vectors"), used)) static const struct {
  char* stack;
  void (*start)(void);
} vectors = {stack_top, reset};
