// SPDX-License-Identifier: GPL-2.0
/* Every kind of message on every transport. */

#include "cases.h"

#define INLINE_BYTES 200

static const u32 lengths[] = { 0, 1, 61, MTU_BYTES, MTU_BYTES + 1, 3 * PAGE_SIZE + 5, 40001 };

static void transfer_all_lengths(const struct link *link, enum ib_wr_opcode opcode)
{
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		if (link->options.type == IB_QPT_UD && lengths[i] > MTU_BYTES)
			break;
		transfer(link, (struct message){ opcode, lengths[i], 1, 1 });
		transfer(link, (struct message){ opcode, lengths[i], 2 + i % 3, 4 - i % 3 });
	}
}

static void sends(const struct route *route, struct link_options options)
{
	struct link *link = link_open(route, options);

	transfer_all_lengths(link, IB_WR_SEND);
	transfer_all_lengths(link, IB_WR_SEND_WITH_IMM);
}

static void rc_send(const struct route *route)
{
	sends(route, (struct link_options){ IB_QPT_RC });
}

static void uc_send(const struct route *route)
{
	sends(route, (struct link_options){ IB_QPT_UC, .signal_all = true });
}

static void ud_send(const struct route *route)
{
	sends(route, (struct link_options){ IB_QPT_UD });
}

static void ud_global(const struct route *route)
{
	sends(route, (struct link_options){ IB_QPT_UD, .global = true, .signal_all = true });
}

static void rc_srq(const struct route *route)
{
	sends(route, (struct link_options){ IB_QPT_RC, .shared = true, .global = true });
}

static void ud_srq(const struct route *route)
{
	sends(route, (struct link_options){ IB_QPT_UD, .shared = true });
}

static void writes(const struct link *link)
{
	transfer_all_lengths(link, IB_WR_RDMA_WRITE);
	transfer_all_lengths(link, IB_WR_RDMA_WRITE_WITH_IMM);
}

static void rc_write(const struct route *route)
{
	writes(link_open(route, (struct link_options){ IB_QPT_RC, .signal_all = true }));
}

static void uc_write(const struct route *route)
{
	writes(link_open(route, (struct link_options){ IB_QPT_UC }));
}

static void rc_read(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC });

	transfer_all_lengths(link, IB_WR_RDMA_READ);
	transfer(link, (struct message){ IB_WR_RDMA_READ, 100, .flags = IB_SEND_FENCE });
}

/* Runs an atomic request on a word that holds `before`. */
static void run_atomic(const struct link *link, struct ib_atomic_wr operands,
		       enum ib_wc_opcode completes_as, u64 before, u64 after)
{
	u32 remote = 8 * seeded_below(1000), local = 8 * seeded_below(1000);
	union request request = request_to(link, operands.wr.opcode, remote);
	struct end *from = link->from.end, *to = link->to.end;
	struct ib_sge result = piece(from, local, 8);
	struct ib_wc done;

	operands.wr = request.wr;
	operands.wr.sg_list = &result;
	operands.wr.num_sge = 1;
	operands.remote_addr = request.atomic.remote_addr;
	operands.rkey = request.atomic.rkey;
	*(u64 *)(to->memory + remote) = before;
	*(u64 *)(to->expected + remote) = after;
	*(u64 *)(from->expected + local) = before;

	require_equal(ib_post_send(link->from.qp, &operands.wr, NULL), 0);
	done = require_completion(link->from.sends, 0, IB_WC_SUCCESS);
	require_equal(done.opcode, completes_as);
	require_equal(done.byte_len, 8);
	verify_memory(from);
	verify_memory(to);
}

static void rc_atomics(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC, { .max_send_sge = 1 } });
	struct ib_atomic_wr add = { .wr.opcode = IB_WR_ATOMIC_FETCH_AND_ADD, .compare_add = 0x100000001 };
	struct ib_atomic_wr swap = {
		.wr.opcode = IB_WR_ATOMIC_CMP_AND_SWP,
		.compare_add = 0x0102030405060708,
		.swap = 0x1112131415161718,
	};

	require(route->from.device->attrs.atomic_cap != IB_ATOMIC_NONE);
	run_atomic(link, add, IB_WC_FETCH_ADD, 0x01020304ffffffff, 0x0102030600000000);
	run_atomic(link, swap, IB_WC_COMP_SWAP, swap.compare_add, swap.swap);
	run_atomic(link, swap, IB_WC_COMP_SWAP, swap.compare_add + 1, swap.compare_add + 1);
}

static void rc_masked_atomics(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC, { .max_send_sge = 1 } });
	/* The mask marks the top bit of each field, which no carry leaves. */
	struct ib_atomic_wr add = {
		.wr.opcode = IB_WR_MASKED_ATOMIC_FETCH_AND_ADD,
		.compare_add = 0x100000001,
		.compare_add_mask = BIT_ULL(31),
	};
	struct ib_atomic_wr swap = {
		.wr.opcode = IB_WR_MASKED_ATOMIC_CMP_AND_SWP,
		.compare_add = 0x08,
		.compare_add_mask = 0xff,
		.swap = 0x1112131415161718,
		.swap_mask = 0xffff000000000000,
	};

	if (route->from.device->attrs.masked_atomic_cap == IB_ATOMIC_NONE ||
	    route->to.device->attrs.masked_atomic_cap == IB_ATOMIC_NONE)
		skip("the card has no masked atomics");
	run_atomic(link, add, IB_WC_MASKED_FETCH_ADD, 0x01020304ffffffff, 0x0102030500000000);
	run_atomic(link, swap, IB_WC_MASKED_COMP_SWAP, 0x0102030405060708, 0x1112030405060708);
	run_atomic(link, swap, IB_WC_MASKED_COMP_SWAP, 0x0102030405060709, 0x0102030405060709);
}

/* The lengths lie around the ends of units and of 64-byte lines, after each kind of header. */
static void inline_data(const struct route *route)
{
	static const u32 sizes[] = { 0, 1, 12, 13, 28, 29, 44, 45, 60, 61, 104, 105, INLINE_BYTES };
	struct ib_qp_cap cap = { .max_inline_data = INLINE_BYTES };

	for (enum ib_qp_type type = IB_QPT_RC; type <= IB_QPT_UD; type++) {
		struct link *link = link_open(route, (struct link_options){ type, cap });

		for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
			struct message message = { IB_WR_SEND, sizes[i], 1 + i % 4, 2, IB_SEND_INLINE };

			transfer(link, message);
			message.opcode = type == IB_QPT_UD ? IB_WR_SEND_WITH_IMM : IB_WR_RDMA_WRITE;
			transfer(link, message);
		}
	}
}

const struct test_case payload_cases[] = {
	CASE(rc_send), CASE(uc_send), CASE(ud_send), CASE(ud_global), CASE(rc_srq), CASE(ud_srq),
	CASE(rc_write), CASE(uc_write), CASE(rc_read), CASE(rc_atomics), CASE(rc_masked_atomics),
	CASE(inline_data), {}
};
