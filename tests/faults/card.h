/* A discrete GPU named "Card", which counts its notices of the CPU taking over. */
#pragma once

#include "stand_in.h"

extern const pumice_logger takeover_counter;
/* Since the card was last posed or opened. */
int takeover_notices(void);

void pose_as_card(void);
pumice_device *open_card(const char *select);
void lose(pumice_device *device);
/* Checks that nothing of the driver's is left. */
void close_card(pumice_device *device);
