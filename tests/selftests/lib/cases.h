/* SPDX-License-Identifier: GPL-2.0 */
/* Runs test cases between the ports that are found, each case in a process of its own. */
#ifndef CASES_H
#define CASES_H

#include <stdbool.h>

#include <infiniband/verbs.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Far more than anything needs, since an emulated guest may share its host. */
#define PATIENCE_SECONDS 120

struct port {
	struct ibv_device *device;
	uint8_t number;
};

struct route {
	struct port from, to;
};

struct test_case {
	const char *name;
	void (*run)(const struct route *route);
};

#define CASE(function) { #function, function }

/* A whole main(). Its optional argument is a glob for the names of the cases to run. */
int run_cases(int argc, char **argv, const struct test_case *cases, size_t count);

__attribute__((noreturn, format(printf, 3, 4)))
void fail_at(const char *file, int line, const char *format, ...);

#define fail(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)

/* Ends the case as skipped, for want of something that the card does not advertise. */
void skip_unless(bool offered, const char *what);

#define require(condition) ((condition) ? (void)0 : fail("%s is false; errno: %m", #condition))

#define require_equal(actual, expected)							\
	do {										\
		long long actual_ = (actual), expected_ = (expected);			\
											\
		if (actual_ != expected_)						\
			fail("%s is %lld, not %lld", #actual, actual_, expected_);	\
	} while (0)

#endif
