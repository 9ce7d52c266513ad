// SPDX-License-Identifier: GPL-2.0

#include <linux/module.h>
#include <linux/sysfs.h>

void rthca_helper_sysfs_attr_init(struct attribute *attribute)
{
	sysfs_attr_init(attribute);
}

struct kobject *rthca_helper_this_module_kobject(void)
{
	return &THIS_MODULE->mkobj.kobj;
}
