// SPDX-License-Identifier: GPL-2.0

#include <net/netlink.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>
#include <rdma/uverbs_ioctl.h>

struct ib_ucontext *rthca_helper_rdma_udata_context(struct ib_udata *udata)
{
	return rdma_udata_to_uverbs_attr_bundle(udata)->context;
}

struct ib_udata *rthca_helper_uverbs_driver_udata(struct uverbs_attr_bundle *bundle)
{
	return bundle ? &bundle->driver_udata : NULL;
}

struct device *rthca_helper_ib_device_dev(struct ib_device *device)
{
	return &device->dev;
}

bool rthca_helper_ib_access_writable(int access)
{
	return ib_access_writable(access);
}

struct ib_umem *rthca_helper_ib_umem_get_va(struct ib_device *device, unsigned long address,
					    size_t size, int access)
{
	return ib_umem_get_va(device, address, size, access);
}

int rthca_helper_rdma_user_mmap_page(struct ib_ucontext *context, struct vm_area_struct *vma,
				     phys_addr_t address, bool write_combining)
{
	return rdma_user_mmap_io(context, vma, PHYS_PFN(address), PAGE_SIZE,
				 write_combining ? pgprot_writecombine(vma->vm_page_prot) :
						   pgprot_noncached(vma->vm_page_prot), NULL);
}

struct nlattr *rthca_helper_rdma_nl_driver_start(struct sk_buff *message)
{
	return nla_nest_start_noflag(message, RDMA_NLDEV_ATTR_DRIVER);
}

void rthca_helper_rdma_nl_driver_end(struct sk_buff *message, struct nlattr *nest)
{
	nla_nest_end(message, nest);
}

void rthca_helper_rdma_nl_driver_cancel(struct sk_buff *message, struct nlattr *nest)
{
	nla_nest_cancel(message, nest);
}
