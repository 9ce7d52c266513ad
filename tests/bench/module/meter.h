/* SPDX-License-Identifier: GPL-2.0 */
/* The guest's side of the QEMU plugin in ../meter, and the groups of cases that use it. */
#ifndef METER_H
#define METER_H

#include <cases.h>

#define LABEL_BYTES 128

extern const struct test_case meter_cases[], hot_path_cases[], sharing_cases[], control_cases[];

/* Has the modules that are loaded from now on told apart. */
int meter_start(void);
void meter_stop(void);

/* Samples can be taken from now until the deferred steps run. */
void meter_attach(void);
/* `label` has LABEL_BYTES. NULL stands for no sample, in both. */
void meter_begin(const char *label);
/* With no calls, the sample is dropped. */
void meter_end(const char *label, u64 calls);
/* The sample's writes from now on are this CPU's. It counts the words that several CPUs write. */
void meter_watch_this_cpu(void);

/* Lasts until the case ends. */
__printf(1, 2) const char *label_of(const char *format, ...);

#endif
