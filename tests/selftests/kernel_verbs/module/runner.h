/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Runs cases in the kernel, one at a time, for a script.
 *
 * In the module's debugfs folder, `cases` lists them. Writing "CASE DEVICE:PORT DEVICE:PORT
 * [ARGUMENT...]" to `run` runs one, and `report` then holds its notes and, last, its verdict:
 * "pass", "skip REASON" or "fail REASON".
 */
#ifndef RUNNER_H
#define RUNNER_H

#include <linux/delay.h>
#include <rdma/ib_verbs.h>

/* Far more than anything needs, since an emulated guest may share its host. */
#define PATIENCE (120 * HZ)

/* A device, as an RDMA client sees it. */
struct card {
	struct list_head node;
	struct ib_device *device;
	struct ib_event_handler events;
	struct ib_device_attr attributes_when_added;
	size_t least_mad_size_when_added;
	atomic_t fatal_events;
};

struct port {
	struct card *card;
	struct ib_device *device;
	u32 number;
};

struct route {
	struct port from, to;
	const char *arguments;
};

struct test_case {
	const char *name;
	void (*run)(const struct route *route);
};

#define CASE(function) { #function, function }

struct case_group {
	const char *name;
	/* Ends with an empty one. */
	const struct test_case *cases;
};

/* `groups` ends with an empty one. */
int runner_start(const struct case_group *groups);
void runner_stop(void);

__printf(1, 2) void note(const char *format, ...);

/* On the case's own thread these two do not return. Elsewhere they only give the verdict. */
__printf(1, 2) void skip(const char *format, ...);
__printf(3, 4) void fail_at(const char *file, int line, const char *format, ...);

#define fail(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)

#define require(condition) ((condition) ? (void)0 : fail("%s is false", #condition))

#define require_equal(actual, expected)							\
	do {										\
		long long actual_ = (actual), expected_ = (expected);			\
											\
		if (actual_ != expected_)						\
			fail("%s is %lld, not %lld", #actual, actual_, expected_);	\
	} while (0)

/* The object that a verb returns, unless that is an error. */
#define created(call)									\
	({										\
		typeof(call) object_ = (call);						\
											\
		if (IS_ERR(object_))							\
			fail("%s gives %pe", #call, object_);				\
		object_;								\
	})

bool out_of_patience(unsigned long start);

#define wait_until(condition)								\
	for (unsigned long start_ = jiffies; !(condition); usleep_range(100, 200))	\
		if (out_of_patience(start_))						\
			fail("timed out waiting until %s", #condition)

/* Has `release` called when the case ends, however it does. The last one given runs first. */
void defer(void (*release)(void *object), void *object);
/* Runs now what was deferred since `deferred_count` returned `count`. */
size_t deferred_count(void);
void release_to(size_t count);

/* Zeroed, and freed when the case ends. */
void *allocate(size_t bytes);

/* The same sequence in every run of a case. */
u32 seeded_below(u32 limit);
void fill_seeded(void *memory, size_t bytes);

#endif
