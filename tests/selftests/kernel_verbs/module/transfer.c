// SPDX-License-Identifier: GPL-2.0
/* One message at a time, with everything about it checked. */

#include "cases.h"

#define SEND_ID 0x1122334455667788
#define RECEIVE_ID 0x8877665544332211
#define IMMEDIATE cpu_to_be32(0xfeed0123)

struct pieces {
	const struct end *end;
	struct ib_sge list[MOST_ENTRIES];
	u32 count;
};

/* Cuts `length` bytes into pieces with gaps between them. None is empty, which means 2 GiB. */
static struct pieces *scatter(const struct end *end, u32 length, u32 count)
{
	struct pieces *pieces = allocate(sizeof(*pieces));
	u32 offset = seeded_below(PAGE_SIZE);

	require(count <= MOST_ENTRIES);
	pieces->end = end;
	pieces->count = min(count, length);
	for (u32 left = pieces->count; left; left--) {
		u32 size = left == 1 ? length : 1 + seeded_below(2 * (length - left) / left);

		pieces->list[pieces->count - left] = piece(end, offset, size);
		offset += size + 1 + seeded_below(61);
		length -= size;
	}
	return pieces;
}

static u32 offset_of(const struct pieces *pieces, u32 index)
{
	return pieces->list[index].addr - pieces->end->dma;
}

static void gather(const struct pieces *pieces, const u8 *memory, u8 *bytes)
{
	for (u32 i = 0; i < pieces->count; bytes += pieces->list[i++].length)
		memcpy(bytes, memory + offset_of(pieces, i), pieces->list[i].length);
}

static void expect_in(const struct pieces *pieces, const u8 *bytes, u32 length)
{
	for (u32 i = 0; i < pieces->count; i++) {
		u32 size = min(length, pieces->list[i].length);

		memcpy(pieces->end->expected + offset_of(pieces, i), bytes, size);
		bytes += size;
		length -= size;
	}
}

static bool has_immediate(enum ib_wr_opcode opcode)
{
	return opcode == IB_WR_SEND_WITH_IMM || opcode == IB_WR_RDMA_WRITE_WITH_IMM;
}

static enum ib_wc_opcode completion_opcode(enum ib_wr_opcode opcode)
{
	if (opcode == IB_WR_RDMA_WRITE || opcode == IB_WR_RDMA_WRITE_WITH_IMM)
		return IB_WC_RDMA_WRITE;
	return opcode == IB_WR_RDMA_READ ? IB_WC_RDMA_READ : IB_WC_SEND;
}

static void send(const struct link *link, const struct message *message, struct pieces *local,
		 u32 remote_offset)
{
	union request request = request_to(link, message->opcode, remote_offset);
	struct ib_sge *list = local->list;
	struct ib_wc sent;

	if (message->flags & IB_SEND_INLINE) {
		/* Inline data is named by its address for the CPU, and needs no key. */
		list = allocate(sizeof(local->list));
		for (u32 i = 0; i < local->count; i++) {
			list[i].addr = (uintptr_t)local->end->memory + offset_of(local, i);
			list[i].length = local->list[i].length;
		}
	}
	request.wr.wr_id = SEND_ID;
	request.wr.sg_list = list;
	request.wr.num_sge = local->count;
	request.wr.send_flags = message->flags | (link->options.signal_all ? 0 : IB_SEND_SIGNALED);
	if (has_immediate(message->opcode))
		request.wr.ex.imm_data = IMMEDIATE;
	else
		request.wr.ex.invalidate_rkey = message->invalidate;
	require_equal(ib_post_send(link->from.qp, &request.wr, NULL), 0);

	sent = require_completion(link->from.sends, SEND_ID, IB_WC_SUCCESS);
	require(sent.qp == link->from.qp);
	require_equal(sent.opcode, completion_opcode(message->opcode));
	require_equal(sent.wc_flags, has_immediate(message->opcode) ? IB_WC_WITH_IMM : 0);
	if (message->opcode == IB_WR_RDMA_READ)
		require_equal(sent.byte_len, message->length);
}

static struct ib_wc receive(const struct link *link, const struct message *message)
{
	struct ib_wc received = require_completion(link->to.receives, RECEIVE_ID, IB_WC_SUCCESS);
	bool written = message->opcode == IB_WR_RDMA_WRITE_WITH_IMM;

	require(received.qp == link->to.qp);
	require_equal(received.opcode, written ? IB_WC_RECV_RDMA_WITH_IMM : IB_WC_RECV);
	require_equal(received.byte_len, header_bytes(link) + message->length);
	require_equal(!!(received.wc_flags & IB_WC_WITH_IMM), has_immediate(message->opcode));
	if (has_immediate(message->opcode))
		require_equal(received.ex.imm_data, IMMEDIATE);
	if (!message->invalidate)
		require(!(received.wc_flags & IB_WC_WITH_INVALIDATE));
	if (link->options.type == IB_QPT_UD) {
		require_equal(received.src_qp, link->from.qp->qp_num);
		require_equal(received.slid, link->from.end->lid);
		require_equal(received.sl, SERVICE_LEVEL);
		require_equal(received.dlid_path_bits, 0);
		require_equal(!!(received.wc_flags & IB_WC_GRH), link->options.global);
	}
	return received;
}

/* The room for a GRH holds anything if the packet had none, so it is taken as it is. */
static void take_header(const struct link *link, const struct pieces *target, u8 *bytes)
{
	const struct ib_grh *grh = (void *)bytes;

	gather(target, target->end->memory, bytes);
	if (!link->options.global)
		return;
	require(!memcmp(&grh->sgid, &link->from.end->gid, sizeof(grh->sgid)));
	require(!memcmp(&grh->dgid, &link->to.end->gid, sizeof(grh->dgid)));
}

struct ib_wc transfer(const struct link *link, struct message message)
{
	size_t resources = deferred_count();
	bool is_rdma = completion_opcode(message.opcode) != IB_WC_SEND;
	bool consumes_receive = !is_rdma || has_immediate(message.opcode);
	u32 header = header_bytes(link), room = header + message.length + (is_rdma ? 0 : 7);
	struct pieces *local = scatter(link->from.end, message.length, message.entries ?: 1);
	struct pieces *remote = scatter(link->to.end, room, is_rdma ? 1 : message.receive_entries ?: 1);
	struct pieces *source = message.opcode == IB_WR_RDMA_READ ? remote : local;
	struct pieces *target = source == local ? remote : local;
	u8 *bytes = allocate(room + 1);
	struct ib_wc received = {};

	if (consumes_receive)
		post_receive(&link->to, RECEIVE_ID, remote->list, is_rdma ? 0 : remote->count);
	send(link, &message, local, remote->count ? offset_of(remote, 0) : 0);
	if (consumes_receive) {
		received = receive(link, &message);
	} else if (link->options.type == IB_QPT_UC) {
		/* Nothing acknowledges a UC write, but a later send cannot overtake it. */
		post_receive(&link->to, RECEIVE_ID, NULL, 0);
		post_simple_send(link, SEND_ID, 0, IB_SEND_SIGNALED);
		require_completion(link->from.sends, SEND_ID, IB_WC_SUCCESS);
		require_completion(link->to.receives, RECEIVE_ID, IB_WC_SUCCESS);
	}

	if (header)
		take_header(link, target, bytes);
	gather(source, source->end->expected, bytes + header);
	expect_in(target, bytes, header + message.length);
	verify_memory(link->from.end);
	verify_memory(link->to.end);
	require_no_completion(link->from.sends);
	require_no_completion(link->to.receives);
	release_to(resources);
	return received;
}
