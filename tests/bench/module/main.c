// SPDX-License-Identifier: GPL-2.0
/* Runs kernel verbs under the meter, through the RDMA core alone. Load it before the driver. */

#include <linux/module.h>

#include "meter.h"

static const struct case_group groups[] = {
	{ "meter", meter_cases },
	{ "hot_paths", hot_path_cases },
	{ "sharing", sharing_cases },
	{ "control", control_cases },
	{}
};

static int __init verbs_bench_init(void)
{
	int error = meter_start();

	if (error)
		return error;
	error = runner_start(groups);
	if (error)
		meter_stop();
	return error;
}
module_init(verbs_bench_init);

static void __exit verbs_bench_exit(void)
{
	runner_stop();
	meter_stop();
}
module_exit(verbs_bench_exit);

MODULE_DESCRIPTION("Benchmark of kernel verbs");
MODULE_LICENSE("GPL");
