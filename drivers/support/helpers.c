// SPDX-License-Identifier: GPL-2.0

#include <linux/crash_dump.h>
#include <linux/mm.h>

bool rthca_helper_is_kdump_kernel(void)
{
	return is_kdump_kernel();
}

unsigned long rthca_helper_totalram_pages(void)
{
	return totalram_pages();
}
