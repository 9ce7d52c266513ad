// SPDX-License-Identifier: GPL-2.0
/* Fast registration, and the two ways to undo it. */

#include "cases.h"

#define PAGES 6
#define HEAD 123
#define TAIL 77
#define REGION_BYTES (PAGES * PAGE_SIZE - HEAD - TAIL)

/* Registers every other page of the receiver's memory, from the last one down. */
static u32 page_offset(u32 page)
{
	return 2 * (PAGES - 1 - page) * PAGE_SIZE;
}

static void run_local(const struct pair *pair, struct ib_send_wr *request, enum ib_wc_opcode opcode)
{
	request->send_flags = IB_SEND_SIGNALED;
	require_equal(ib_post_send(pair->qp, request, NULL), 0);
	require_equal(require_completion(pair->sends, 0, IB_WC_SUCCESS).opcode, opcode);
}

static void register_pages(const struct link *link, struct ib_mr *mr, int access)
{
	struct ib_reg_wr request = { .wr.opcode = IB_WR_REG_MR, .mr = mr, .access = access };
	struct scatterlist list[PAGES];

	sg_init_table(list, PAGES);
	for (u32 page = 0; page < PAGES; page++) {
		u32 head = page == 0 ? HEAD : 0, tail = page == PAGES - 1 ? TAIL : 0;

		sg_dma_address(&list[page]) = link->to.end->dma + page_offset(page) + head;
		sg_dma_len(&list[page]) = PAGE_SIZE - head - tail;
	}
	require_equal(ib_map_mr_sg(mr, list, PAGES, NULL, PAGE_SIZE), PAGES);
	require_equal(mr->length, REGION_BYTES);
	/* Consumers change the key, and NFS the address too, after the mapping. */
	ib_update_fast_reg_key(mr, seeded_below(0x100));
	mr->iova |= 0x1234ULL << 32;
	request.key = mr->rkey;
	run_local(&link->to, &request.wr, IB_WC_REG_MR);
}

static void invalidate(const struct link *link, u32 key)
{
	struct ib_send_wr request = { .opcode = IB_WR_LOCAL_INV, .ex.invalidate_rkey = key };

	run_local(&link->to, &request, IB_WC_LOCAL_INV);
}

/* Writes or reads the whole region, and `excess` bytes more. */
static void access_region(const struct link *link, enum ib_wr_opcode opcode, const struct ib_mr *mr,
			  u32 key, u32 excess, enum ib_wc_status status)
{
	struct end *from = link->from.end, *to = link->to.end;
	u32 offset = seeded_below(SZ_32K);
	struct ib_sge local = piece(from, offset, REGION_BYTES + excess);
	union request request = request_to(link, opcode, 0);

	request.wr.sg_list = &local;
	request.wr.num_sge = 1;
	request.rdma.remote_addr = mr->iova;
	request.rdma.rkey = key;
	require_equal(ib_post_send(link->from.qp, &request.wr, NULL), 0);
	require_completion(link->from.sends, 0, status);

	for (u32 byte = 0; status == IB_WC_SUCCESS && byte < REGION_BYTES; byte++) {
		u8 *there = to->expected + page_offset((HEAD + byte) / PAGE_SIZE) +
			    (HEAD + byte) % PAGE_SIZE;

		if (opcode == IB_WR_RDMA_READ)
			from->expected[offset + byte] = *there;
		else
			*there = from->expected[offset + byte];
	}
	verify_memory(from);
	verify_memory(to);
}

static void require_refused(struct link *link, const struct ib_mr *mr, u32 key, u32 excess)
{
	access_region(link, IB_WR_RDMA_WRITE, mr, key, excess, IB_WC_REM_ACCESS_ERR);
	link_reconnect(link);
}

static void fast_registration(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC });
	struct ib_mr *mr = region_open(link->to.end, PAGES);

	for (int round = 0; round < 3; round++) {
		register_pages(link, mr, ALL_ACCESS);
		access_region(link, IB_WR_RDMA_WRITE, mr, mr->rkey, 0, IB_WC_SUCCESS);
		access_region(link, IB_WR_RDMA_READ, mr, mr->rkey, 0, IB_WC_SUCCESS);
		invalidate(link, mr->rkey);
	}
}

static void registered_rights(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC });
	struct ib_mr *mr = region_open(link->to.end, PAGES);

	register_pages(link, mr, IB_ACCESS_REMOTE_READ);
	access_region(link, IB_WR_RDMA_READ, mr, mr->rkey, 0, IB_WC_SUCCESS);
	require_refused(link, mr, mr->rkey, 0);
	invalidate(link, mr->rkey);
	register_pages(link, mr, ALL_ACCESS);
	require_refused(link, mr, mr->rkey, 1);
}

static void local_invalidation(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC });
	struct ib_mr *mr = region_open(link->to.end, PAGES);
	u32 old_key;

	register_pages(link, mr, ALL_ACCESS);
	old_key = mr->rkey;
	invalidate(link, old_key);
	require_refused(link, mr, old_key, 0);
	register_pages(link, mr, ALL_ACCESS);
	require_refused(link, mr, old_key, 0);
	access_region(link, IB_WR_RDMA_WRITE, mr, mr->rkey, 0, IB_WC_SUCCESS);
}

static void remote_invalidation(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC });
	struct ib_mr *mr = region_open(link->to.end, PAGES);
	struct ib_wc received;

	if (!has_fast_registration(&route->from))
		skip("the sender's card cannot invalidate");
	register_pages(link, mr, ALL_ACCESS);
	received = transfer(link, (struct message){ IB_WR_SEND_WITH_INV, 3000, .invalidate = mr->rkey });
	require(received.wc_flags & IB_WC_WITH_INVALIDATE);
	require_equal(received.ex.invalidate_rkey, mr->rkey);
	require_refused(link, mr, mr->rkey, 0);
	register_pages(link, mr, ALL_ACCESS);
	access_region(link, IB_WR_RDMA_WRITE, mr, mr->rkey, 0, IB_WC_SUCCESS);
}

/* The NVMe-oF target posts this whatever the card. Its peer then invalidates the key itself. */
static void invalidation_as_plain_send(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC });
	struct ib_wc received;

	if (has_fast_registration(&route->from))
		skip("the card can invalidate");
	received = transfer(link, (struct message){ IB_WR_SEND_WITH_INV, 64, .invalidate = 0x1234 });
	require(!(received.wc_flags & IB_WC_WITH_INVALIDATE));
}

const struct test_case registration_cases[] = {
	CASE(fast_registration), CASE(registered_rights), CASE(local_invalidation),
	CASE(remote_invalidation), CASE(invalidation_as_plain_send), {}
};
