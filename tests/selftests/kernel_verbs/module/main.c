// SPDX-License-Identifier: GPL-2.0
/* Tests kernel verbs through the RDMA core alone, so that it runs on any driver. */

#include <linux/module.h>

#include "cases.h"

static const struct case_group groups[] = {
	{ "payload", payload_cases },
	{ "registration", registration_cases },
	{ "errors", error_cases },
	{ "events", event_cases },
	{ "rings", ring_cases },
	{ "shrinking", shrinking_cases },
	{ "limits", limit_cases },
	{ "attributes", attribute_cases },
	{ "flags", attribute_and_flag_cases },
	{ "samples", sample_cases },
	{ "fatal", fatal_cases },
	{}
};

static int __init kernel_verbs_init(void)
{
	return runner_start(groups);
}
module_init(kernel_verbs_init);

static void __exit kernel_verbs_exit(void)
{
	runner_stop();
}
module_exit(kernel_verbs_exit);

MODULE_DESCRIPTION("Tests of kernel verbs");
MODULE_LICENSE("GPL");
