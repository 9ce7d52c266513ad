// SPDX-License-Identifier: GPL-2.0
/* Regions in huge pages and at other addresses, re-registration, and memory windows. */

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "message.h"

#define HUGE_PAGE (2 << 20)
#define WINDOW_OFFSET 4000

/* Writes LENGTH bytes to `address` under `key`, which must put them at `place`. */
static void write_through(struct connection link, uint32_t key, uint64_t address, uint8_t *place)
{
	struct request write = request_for(link, IBV_WR_RDMA_WRITE, 1);

	memset(place, 0, LENGTH);
	write.wr.wr.rdma.rkey = key;
	write.wr.wr.rdma.remote_addr = address;
	post(link, write);
	require_completion(link.from, 1, IBV_WC_SUCCESS);
	require(!memcmp(place, link.from->expected, LENGTH));
}

static void write_to_memory(struct connection link, uint32_t key, size_t offset)
{
	write_through(link, key, (uintptr_t)link.to->memory + offset, link.to->memory + offset);
	memcpy(link.to->expected + offset, link.from->expected, LENGTH);
}

static void refuse_write(struct connection link, uint32_t key, size_t offset)
{
	struct request write = request_for(link, IBV_WR_RDMA_WRITE, 1);

	write.wr.wr.rdma.rkey = key;
	write.wr.wr.rdma.remote_addr += offset;
	require_refusal(link, write);
}

/* It picks the page size by the process's address alone, and so can misplace data. */
static bool is_on_mlx4(const struct endpoint *self)
{
	char link[PATH_MAX], driver[PATH_MAX];

	snprintf(link, sizeof(link), "%s/device/driver", self->port.device->ibdev_path);
	require(realpath(link, driver));
	return !strcmp(strrchr(driver, '/'), "/mlx4_core");
}

/* The driver may describe these with pages of any size that the two addresses allow. */
static void large_pages(const struct route *route)
{
	const uint64_t shifts[] = { 0, 1ull << 40, 0x1000, 0x10000, HUGE_PAGE };
	const size_t bytes = 3 * HUGE_PAGE, start = 12345, length = bytes - 2 * start;
	struct connection link = connection_open(route, reliable);
	size_t tried = is_on_mlx4(link.to) ? 2 : COUNT(shifts);
	uint8_t *memory = aligned_alloc(HUGE_PAGE, bytes);

	require(memory);
	madvise(memory, bytes, MADV_HUGEPAGE);
	memory += start;
	for (size_t shift = 0; shift < tried; shift++) {
		const size_t offsets[] = { 0, HUGE_PAGE - start - LENGTH / 2, seeded_below(length / 2),
					   length - LENGTH };
		uint64_t iova = (uintptr_t)memory + shifts[shift];
		struct ibv_mr *region = ibv_reg_mr_iova(link.to->pd, memory, length, iova, ALL_ACCESS);

		require(region);
		for (const size_t *at = offsets; at < offsets + COUNT(offsets); at++)
			write_through(link, region->rkey, iova + *at, memory + *at);
		require_equal(ibv_dereg_mr(region), 0);
	}
	connection_close(link);
}

static void reregistration(const struct route *route)
{
	struct connection link = connection_open(route, reliable);
	struct ibv_pd *other = ibv_alloc_pd(link.to->context);
	struct ibv_mr *region = other ? ibv_reg_mr(other, link.to->memory, LENGTH, 0) : NULL;
	const size_t moved = MEMORY_BYTES / 2;
	int result;

	require(region);
	result = ibv_rereg_mr(region, IBV_REREG_MR_CHANGE_PD | IBV_REREG_MR_CHANGE_ACCESS,
			      link.to->pd, NULL, 0, ALL_ACCESS);
	skip_unless(!result || errno != EOPNOTSUPP, "re-registration");
	/* The stock driver does not pin the pages again for writing, and so refuses. */
	if (result && errno == EPERM) {
		require_equal(ibv_dereg_mr(region), 0);
		require((region = ibv_reg_mr(other, link.to->memory, LENGTH, ALL_ACCESS)));
		result = ibv_rereg_mr(region, IBV_REREG_MR_CHANGE_PD, link.to->pd, NULL, 0, 0);
	}
	require_equal(result, 0);
	require_equal(ibv_dealloc_pd(other), 0);
	write_to_memory(link, region->rkey, 0);

	require_equal(ibv_rereg_mr(region, IBV_REREG_MR_CHANGE_TRANSLATION, NULL,
				   link.to->memory + moved, moved, 0), 0);
	write_to_memory(link, region->rkey, MEMORY_BYTES - LENGTH);
	refuse_write(link, region->rkey, 0);
	require_equal(ibv_dereg_mr(region), 0);
	connection_close(link);
}

static struct ibv_mw_bind_info bindable(struct endpoint *self, unsigned int flags)
{
	struct ibv_mw_bind_info binding = {
		.addr = (uintptr_t)self->memory + WINDOW_OFFSET,
		.length = 2 * LENGTH,
		.mw_access_flags = IBV_ACCESS_REMOTE_WRITE,
	};
	struct ibv_device_attr card;

	require_equal(ibv_query_device(self->context, &card), 0);
	skip_unless(card.device_cap_flags & flags, "such memory windows");
	require((binding.mr = ibv_reg_mr(self->pd, self->memory, MEMORY_BYTES,
					 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)));
	return binding;
}

static void window_type_1(const struct route *route)
{
	struct connection link = connection_open(route, reliable);
	struct ibv_mw_bind bind = { 7, IBV_SEND_SIGNALED, bindable(link.to, IBV_DEVICE_MEM_WINDOW) };
	struct ibv_mw *window = ibv_alloc_mw(link.to->pd, IBV_MW_TYPE_1);

	require(window);
	require_equal(ibv_bind_mw(link.to->qp, window, &bind), 0);
	require_completion(link.to, 7, IBV_WC_SUCCESS);
	write_to_memory(link, window->rkey, WINDOW_OFFSET + LENGTH);
	refuse_write(link, window->rkey, WINDOW_OFFSET + LENGTH + 1);
	require(ibv_dereg_mr(bind.bind_info.mr));
	require_equal(ibv_dealloc_mw(window), 0);
	require_equal(ibv_dereg_mr(bind.bind_info.mr), 0);
	connection_close(link);
}

static void window_type_2(const struct route *route)
{
	struct connection link = connection_open(route, reliable);
	struct ibv_send_wr bind = {
		.wr_id = 7,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = IBV_SEND_SIGNALED,
		.bind_mw.bind_info = bindable(link.to, IBV_DEVICE_MEM_WINDOW_TYPE_2A |
						       IBV_DEVICE_MEM_WINDOW_TYPE_2B),
	};
	struct ibv_send_wr invalidate = { 8, .opcode = IBV_WR_LOCAL_INV, IBV_SEND_SIGNALED };

	require((bind.bind_mw.mw = ibv_alloc_mw(link.to->pd, IBV_MW_TYPE_2)));
	invalidate.invalidate_rkey = bind.bind_mw.rkey = ibv_inc_rkey(bind.bind_mw.mw->rkey);
	post_send(link.to, &bind);
	require_completion(link.to, 7, IBV_WC_SUCCESS);
	write_to_memory(link, bind.bind_mw.rkey, WINDOW_OFFSET);
	post_send(link.to, &invalidate);
	require_completion(link.to, 8, IBV_WC_SUCCESS);
	refuse_write(link, bind.bind_mw.rkey, WINDOW_OFFSET);
	require_equal(ibv_dealloc_mw(bind.bind_mw.mw), 0);
	require_equal(ibv_dereg_mr(bind.bind_mw.bind_info.mr), 0);
	connection_close(link);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(large_pages), CASE(reregistration), CASE(window_type_1), CASE(window_type_2),
	};

	return run_cases(argc, argv, cases, COUNT(cases));
}
