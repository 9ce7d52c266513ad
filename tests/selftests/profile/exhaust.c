// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: exhaust DEVICE qp|cq|srq|context|group|region|long-region USAGE_FILE
 *
 * Makes objects of one kind until ENOMEM, and then one more after destroying one. Prints how many
 * there were, how many of them in the first context, and what USAGE_FILE said meanwhile.
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cases.h"

/* One more than a segment of eight. */
#define LONG_REGION_PAGES 9
#define MULTICAST_LID 0xc001

static struct ibv_device *device;
static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static unsigned int made;

static void *must(void *object, const char *what)
{
	if (!object)
		err(1, "%s", what);
	return object;
}

static void *open_context(void)
{
	return ibv_open_device(device);
}

static void *create_cq(void)
{
	return ibv_create_cq(context, 1, NULL, NULL, 0);
}

static void *create_qp(void)
{
	if (!cq)
		cq = must(create_cq(), "ibv_create_cq");
	return ibv_create_qp(pd, &(struct ibv_qp_init_attr){
		.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_UD, .cap = { 1, 1, 1, 1 } });
}

static void *create_srq(void)
{
	return ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1 } });
}

/* The same page over and over, so that no larger page size can map the region. */
static void *register_pages(size_t pages)
{
	static char *memory;
	size_t page = getpagesize();

	if (!memory) {
		int file = memfd_create("page", 0);

		memory = mmap(NULL, pages * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (file < 0 || ftruncate(file, page) || memory == MAP_FAILED)
			err(1, "memory");
		for (size_t i = 0; i < pages; i++)
			if (mmap(memory + i * page, page, PROT_READ, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED)
				err(1, "mmap");
	}
	return ibv_reg_mr(pd, memory, pages * page, 0);
}

static void *register_region(void)
{
	return register_pages(1);
}

static void *register_long_region(void)
{
	return register_pages(LONG_REGION_PAGES);
}

static union ibv_gid group_number(unsigned int number)
{
	return (union ibv_gid){ .raw = { 0xff, 0x12, [14] = number >> 8, number } };
}

static void *join_group(void)
{
	static struct ibv_qp *qp;
	union ibv_gid group = group_number(made);

	if (!qp)
		qp = must(create_qp(), "ibv_create_qp");
	errno = ibv_attach_mcast(qp, &group, MULTICAST_LID);
	return errno ? NULL : qp;
}

static int leave_group(void *qp)
{
	union ibv_gid group = group_number(made);

	return ibv_detach_mcast(qp, &group, MULTICAST_LID);
}

#define DESTROYER(verb) static int call_##verb(void *object) { return verb(object); }
DESTROYER(ibv_close_device)
DESTROYER(ibv_destroy_cq)
DESTROYER(ibv_destroy_qp)
DESTROYER(ibv_destroy_srq)
DESTROYER(ibv_dereg_mr)

static const struct kind {
	const char *name;
	void *(*create)(void);
	int (*destroy)(void *object);
} kinds[] = {
	{ "qp", create_qp, call_ibv_destroy_qp },
	{ "cq", create_cq, call_ibv_destroy_cq },
	{ "srq", create_srq, call_ibv_destroy_srq },
	{ "context", open_context, call_ibv_close_device },
	{ "group", join_group, leave_group },
	{ "region", register_region, call_ibv_dereg_mr },
	{ "long-region", register_long_region, call_ibv_dereg_mr },
};

static void start_context(void)
{
	context = must(open_context(), "ibv_open_device");
	pd = must(ibv_alloc_pd(context), "ibv_alloc_pd");
	cq = NULL;
}

/* Returns the last object that it made, if any. */
static void *fill(const struct kind *kind)
{
	void *object, *last = NULL;

	for (; (object = kind->create()); made++)
		last = object;
	return last;
}

int main(int argc, char **argv)
{
	const struct kind *kind = NULL;
	unsigned int in_first_context, in_use;
	void *last, *later;

	if (argc != 4)
		errx(2, "usage: exhaust DEVICE KIND USAGE_FILE");
	for (struct ibv_device **each = must(ibv_get_device_list(NULL), "devices"); *each; each++)
		if (!strcmp(ibv_get_device_name(*each), argv[1]))
			device = *each;
	for (size_t i = 0; i < COUNT(kinds); i++)
		if (!strcmp(kinds[i].name, argv[2]))
			kind = &kinds[i];
	if (!device || !kind)
		errx(2, "no such device or kind");

	if (kind->create != open_context)
		start_context();
	last = must(fill(kind), "the first object");
	in_first_context = made;
	/* A context may run out of doorbell records before the card runs out of QPs. */
	while (kind->create == create_qp) {
		start_context();
		later = fill(kind);
		if (!later)
			break;
		last = later;
	}
	if (errno != ENOMEM)
		err(1, "after %u, not ENOMEM", made);
	if (fscanf(must(fopen(argv[3], "r"), argv[3]), "%u", &in_use) != 1)
		errx(1, "%s has no number", argv[3]);
	printf("%u %u %u\n", made, in_first_context, in_use);

	made--;
	if (kind->destroy(last))
		errx(1, "the last object cannot be destroyed");
	must(kind->create(), "making one after destroying one");
	return 0;
}
