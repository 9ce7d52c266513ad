// SPDX-License-Identifier: GPL-2.0

#include <linux/cache.h>
#include <linux/crash_dump.h>
#include <linux/dma-mapping.h>
#include <linux/mm.h>
#include <linux/pci.h>
#include <linux/workqueue.h>

const gfp_t RTHCA_CONST_GFP_OPPORTUNISTIC = GFP_KERNEL | __GFP_NOWARN | __GFP_NORETRY;

bool rthca_helper_is_kdump_kernel(void)
{
	return is_kdump_kernel();
}

unsigned long rthca_helper_totalram_pages(void)
{
	return totalram_pages();
}

unsigned int rthca_helper_num_online_cpus(void)
{
	return num_online_cpus();
}

unsigned int rthca_helper_cache_line_bytes(void)
{
	return cache_line_size();
}

int rthca_helper_dma_mapping_error(struct device *dev, dma_addr_t address)
{
	return dma_mapping_error(dev, address);
}

struct pci_dev *rthca_helper_pci_upstream_bridge(struct pci_dev *dev)
{
	return pci_upstream_bridge(dev);
}

void rthca_helper_init_delayed_work(struct delayed_work *work, work_func_t function,
				    const char *name, struct lock_class_key *key)
{
	INIT_DELAYED_WORK(work, function);
	lockdep_init_map(&work->work.lockdep_map, name, key, 0);
}

void rthca_helper_lock_device(struct device *dev)
{
	device_lock(dev);
}

void rthca_helper_unlock_device(struct device *dev)
{
	device_unlock(dev);
}
