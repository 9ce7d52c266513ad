// SPDX-License-Identifier: GPL-2.0

#include <linux/module.h>
#include <rdma/ib_umem.h>

#include "meter.h"

/* As in ../meter/src/meter.rs. */
enum order { ATTACH, DETACH, DRIVER_ZONE, FOREIGN_ZONE, BEGIN, END, WATCH_CPU };

static const char *const drivers[] = { "rthca", "ib_mthca", "mlx4_core", "mlx4_ib" };

static const void *const foreign_functions[] = {
	/* The core's work, which is the same whichever driver asks for it. */
	ib_umem_get_attr_or_va, ib_umem_release, ib_register_device, ib_unregister_device,
	ib_dispatch_event,
	/* Whether a task must sleep and be woken depends on how soon the host runs the card. */
	schedule, schedule_timeout, complete, __wake_up, wake_up_process, queue_work_on,
};

static void tell(enum order order, u64 first, u64 second)
{
	asm volatile("nopl 0x7274656d(%%rax)" : : "D"((u64)order), "S"(first), "d"(second) : "memory");
}

/* QEMU translates all code again once this CPU has left the block that it is in. */
static void switch_meter(enum order order)
{
	tell(order, 0, 0);
	msleep(1);
}

static void detach(void *unused)
{
	switch_meter(DETACH);
}

void meter_attach(void)
{
	switch_meter(ATTACH);
	defer(detach, NULL);
}

void meter_begin(const char *label)
{
	if (label)
		tell(BEGIN, (uintptr_t)label, 0);
}

void meter_watch_this_cpu(void)
{
	tell(WATCH_CPU, raw_smp_processor_id(), 0);
}

void meter_end(const char *label, u64 calls)
{
	if (label)
		tell(END, calls, 0);
}

const char *label_of(const char *format, ...)
{
	char *label = allocate(LABEL_BYTES);
	va_list values;

	va_start(values, format);
	vsnprintf(label, LABEL_BYTES, format, values);
	va_end(values);
	return label;
}

static void tell_of_module(const struct module *module)
{
	bool is_driver = match_string(drivers, ARRAY_SIZE(drivers), module->name) >= 0;

	for_class_mod_mem_type(type, text)
		tell(is_driver ? DRIVER_ZONE : FOREIGN_ZONE, (uintptr_t)module->mem[type].base,
		     module->mem[type].size);
}

static int on_module(struct notifier_block *block, unsigned long state, void *module)
{
	if (state == MODULE_STATE_COMING)
		tell_of_module(module);
	return NOTIFY_OK;
}

static struct notifier_block module_watch = { .notifier_call = on_module };

int meter_start(void)
{
	tell_of_module(THIS_MODULE);
	/* The entry is enough, since the rest runs for whoever owns the frame. */
	for (size_t i = 0; i < ARRAY_SIZE(foreign_functions); i++)
		tell(FOREIGN_ZONE, (uintptr_t)foreign_functions[i], 8);
	return register_module_notifier(&module_watch);
}

void meter_stop(void)
{
	unregister_module_notifier(&module_watch);
}

/* The next two let scripts and programs take a sample. The argument is its label. */
static void begin(const struct route *route)
{
	const char *label = label_of("%s", route->arguments);

	switch_meter(ATTACH);
	meter_begin(label);
}

/* The argument is the number of calls. */
static void end(const struct route *route)
{
	u64 calls;

	require_equal(kstrtou64(route->arguments, 10, &calls), 0);
	tell(END, calls, 0);
	switch_meter(DETACH);
}

/* Under -icount the time stamp counter counts instructions, and the plugin must agree with it. */
static void calibrate(const struct route *route)
{
	const char *label = label_of("calibration");
	u64 start;

	meter_attach();
	guard(irq)();
	start = get_cycles();
	meter_begin(label);
	for (int i = 0; i < 10000; i++)
		seeded_below(2);
	meter_end(label, get_cycles() - start);
}

const struct test_case meter_cases[] = { CASE(begin), CASE(end), CASE(calibrate), {} };
