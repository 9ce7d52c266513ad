/* SPDX-License-Identifier: GPL-2.0 */
#ifndef MUTATE_H
#define MUTATE_H

#include <stdint.h>

#include "intercept.h"

/* Each thread has its own sequence. */
void seed_thread(unsigned int seed);
uint32_t random_below(uint32_t limit);

/* For `before_request`: sends a few damaged copies ahead of the request. */
void send_mutants(int descriptor, struct ib_uverbs_ioctl_hdr *request);

/* How many have been sent, and how many of them the kernel took. Shared with child processes. */
struct mutant_counts {
	_Atomic unsigned long sent, taken;
};

extern struct mutant_counts *mutants;

#endif
