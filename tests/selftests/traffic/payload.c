// SPDX-License-Identifier: GPL-2.0
/* Moves seeded, unaligned, scattered payloads with every operation, and compares every byte. */

#include <stdlib.h>

#include "endpoint.h"
#include "group.h"

/* More than twice the depth, so that every ring wraps. */
#define ROUNDS 40
#define ZONE_BYTES (MEMORY_BYTES / MAX_PIECES)
#define MAX_MESSAGE (ZONE_BYTES - 4096)

struct pieces {
	struct ibv_sge list[MAX_PIECES];
	int count;
};

/* The lengths around MTUs and pages first, then any. */
static uint32_t length_of(unsigned int round, uint32_t limit)
{
	static const uint32_t edges[] = { 1, 0, 3, 63, 1023, 1024, 1025, 4095, 4096, 4097, 12289 };

	return round < COUNT(edges) && edges[round] <= limit ? edges[round] : 1 + seeded_below(limit);
}

/* Cuts `length` bytes into at most `most` pieces, each somewhere in a zone of its own. */
static struct pieces scatter(const struct endpoint *self, uint32_t length, int most)
{
	int wanted = 1 + seeded_below(most), first_zone = seeded_below(MAX_PIECES);
	struct pieces pieces = {};

	for (; length; pieces.count++) {
		uint32_t part = pieces.count + 1 == wanted ? length : 1 + seeded_below(length);
		size_t zone = (first_zone + pieces.count) % MAX_PIECES * ZONE_BYTES;

		pieces.list[pieces.count] = piece(self, zone + seeded_below(ZONE_BYTES - part), part);
		length -= part;
	}
	return pieces;
}

static uint8_t *expected_at(const struct endpoint *self, uint64_t address)
{
	return self->expected + (address - (uintptr_t)self->memory);
}

static void gather(const struct endpoint *self, const struct pieces *pieces, uint8_t *message)
{
	for (const struct ibv_sge *at = pieces->list; at < pieces->list + pieces->count; at++)
		message = mempcpy(message, expected_at(self, at->addr), at->length);
}

/* Expects `message` in the pieces, after `ignored` bytes that the card may set as it likes. */
static void expect(struct endpoint *self, const struct pieces *pieces, uint32_t ignored,
		   const uint8_t *message, uint32_t length)
{
	for (const struct ibv_sge *at = pieces->list; at < pieces->list + pieces->count; at++) {
		uint32_t head = ignored < at->length ? ignored : at->length;
		uint32_t part = length < at->length - head ? length : at->length - head;

		memcpy(expected_at(self, at->addr), (void *)(uintptr_t)at->addr, head);
		memcpy(expected_at(self, at->addr + head), message, part);
		ignored -= head;
		message += part;
		length -= part;
	}
	verify_memory(self);
}

static struct ibv_send_wr request_for(enum ibv_wr_opcode opcode, unsigned int round,
				      struct pieces *pieces)
{
	return (struct ibv_send_wr){
		.wr_id = round,
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = pieces->list,
		.num_sge = pieces->count,
		.imm_data = seeded_below(UINT32_MAX),
	};
}

static void complete(struct endpoint *self, struct ibv_send_wr *request, enum ibv_wc_opcode opcode)
{
	post_send(self, request);
	require_equal(require_completion(self, request->wr_id, IBV_WC_SUCCESS).opcode, opcode);
}

static struct ibv_wc receive(struct endpoint *self, const struct ibv_send_wr *request,
			     uint32_t length)
{
	struct ibv_wc got = require_completion(self, request->wr_id, IBV_WC_SUCCESS);
	bool written = request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	bool immediate = written || request->opcode == IBV_WR_SEND_WITH_IMM;

	require_equal(got.opcode, written ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV);
	require_equal(got.byte_len, length);
	require_equal(!!(got.wc_flags & IBV_WC_WITH_IMM), immediate);
	if (immediate)
		require_equal(got.imm_data, request->imm_data);
	return got;
}

/* Sends one message to all of `receivers`: a lone peer, or the members of a group. */
static void send_one(struct endpoint *from, struct endpoint **receivers, size_t count,
		     unsigned int round, uint32_t remote_qpn)
{
	bool datagram = from->options.type == IBV_QPT_UD, inlined = round % 7 == 6;
	uint32_t limit = inlined ? MAX_INLINE : datagram ? MTU_BYTES : MAX_MESSAGE;
	uint32_t length = length_of(round, limit), header = datagram ? GRH_BYTES : 0;
	struct pieces source = scatter(from, length, MAX_PIECES), targets[count];
	struct ibv_send_wr request =
		request_for(round % 2 ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND, round, &source);
	uint8_t message[MAX_MESSAGE];

	request.send_flags |= inlined ? IBV_SEND_INLINE : 0;
	request.wr.ud.ah = from->ah;
	request.wr.ud.remote_qpn = remote_qpn;
	request.wr.ud.remote_qkey = QKEY;
	gather(from, &source, message);
	for (size_t to = 0; to < count; to++) {
		/* The spare room must stay as it is. */
		targets[to] = scatter(receivers[to], header + length + 1 + seeded_below(99), MAX_PIECES);
		post_receive(receivers[to], round, targets[to].list, targets[to].count);
	}
	complete(from, &request, IBV_WC_SEND);
	for (size_t to = 0; to < count; to++) {
		struct ibv_wc got = receive(receivers[to], &request, header + length);

		if (datagram) {
			require_equal(got.src_qp, from->qp->qp_num);
			require_equal(got.slid, from->lid);
			require_equal(!!(got.wc_flags & IBV_WC_GRH), remote_qpn == MULTICAST_QPN);
		}
		expect(receivers[to], &targets[to], header, message, length);
	}
}

static void sends(const struct route *route, enum ibv_qp_type type, bool srq)
{
	struct connection link = connection_open(route, (struct endpoint_options){ type, srq });

	for (unsigned int round = 0; round < ROUNDS; round++) {
		send_one(link.from, &link.to, 1, round, link.to->qp->qp_num);
		send_one(link.to, &link.from, 1, round, link.from->qp->qp_num);
	}
	connection_close(link);
}

static void aim(struct ibv_send_wr *request, const struct endpoint *peer, struct pieces *remote)
{
	request->wr.rdma.remote_addr = remote->count ? remote->list[0].addr : (uintptr_t)peer->memory;
	request->wr.rdma.rkey = peer->mr->rkey;
}

static void writes(const struct route *route, enum ibv_qp_type type)
{
	struct connection link = connection_open(route, (struct endpoint_options){ type });
	uint8_t message[MAX_MESSAGE];

	for (unsigned int round = 0; round < ROUNDS; round++) {
		uint32_t length = length_of(round, MAX_MESSAGE);
		struct pieces source = scatter(link.from, length, MAX_PIECES), none = {};
		struct pieces target = scatter(link.to, length, 1);
		struct ibv_send_wr write = request_for(IBV_WR_RDMA_WRITE_WITH_IMM, round, &source);
		struct ibv_send_wr notice = request_for(IBV_WR_SEND, round, &none);

		aim(&write, link.to, &target);
		gather(link.from, &source, message);
		post_receive(link.to, round, NULL, 0);
		if (round % 2) {
			complete(link.from, &write, IBV_WC_RDMA_WRITE);
			receive(link.to, &write, length);
		} else {
			/* Only a later message tells the target that a plain write has landed. */
			write.opcode = IBV_WR_RDMA_WRITE;
			complete(link.from, &write, IBV_WC_RDMA_WRITE);
			complete(link.from, &notice, IBV_WC_SEND);
			receive(link.to, &notice, 0);
		}
		expect(link.to, &target, 0, message, length);
	}
	connection_close(link);
}

static void rc_read(const struct route *route)
{
	struct connection link = connection_open(route, (struct endpoint_options){ IBV_QPT_RC });
	uint8_t message[MAX_MESSAGE];

	for (unsigned int round = 0; round < ROUNDS; round++) {
		uint32_t length = length_of(round, MAX_MESSAGE);
		struct pieces source = scatter(link.to, length, 1);
		struct pieces target = scatter(link.from, length, MAX_PIECES);
		struct ibv_send_wr read = request_for(IBV_WR_RDMA_READ, round, &target);

		aim(&read, link.to, &source);
		gather(link.to, &source, message);
		complete(link.from, &read, IBV_WC_RDMA_READ);
		expect(link.from, &target, 0, message, length);
	}
	connection_close(link);
}

static uint64_t any_aligned_address(const struct endpoint *self)
{
	return ((uintptr_t)self->memory + 8 + seeded_below(MEMORY_BYTES - 16)) & ~7ULL;
}

static void rc_atomics(const struct route *route)
{
	struct connection link = connection_open(route, (struct endpoint_options){ IBV_QPT_RC });

	for (unsigned int round = 0; round < ROUNDS; round++) {
		bool add = round % 3 == 0, hit = round % 3 == 1;
		uint64_t operand = (uint64_t)seeded_below(UINT32_MAX) << 33 | seeded_below(UINT32_MAX);
		uint64_t address = any_aligned_address(link.to), before, after;
		struct pieces result = { { { any_aligned_address(link.from), 8, link.from->mr->lkey } }, 1 };
		struct ibv_send_wr request = request_for(
			add ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP, round, &result);

		memcpy(&before, expected_at(link.to, address), sizeof(before));
		after = add ? before + operand : hit ? operand : before;
		request.wr.atomic.remote_addr = address;
		request.wr.atomic.rkey = link.to->mr->rkey;
		request.wr.atomic.compare_add = add ? operand : hit ? before : before ^ 1ULL << round;
		request.wr.atomic.swap = operand;
		complete(link.from, &request, add ? IBV_WC_FETCH_ADD : IBV_WC_COMP_SWAP);
		memcpy(expected_at(link.to, address), &after, sizeof(after));
		verify_memory(link.to);
		expect(link.from, &result, 0, (uint8_t *)&before, sizeof(before));
	}
	connection_close(link);
}

/* Fills the send queue with one chain, again and again, and signals only its last request. */
static void rc_chains(const struct route *route)
{
	struct connection link = connection_open(route, (struct endpoint_options){ IBV_QPT_RC });
	const size_t slot = MEMORY_BYTES / QUEUE_DEPTH;
	struct ibv_send_wr chain[QUEUE_DEPTH];
	struct ibv_sge sources[QUEUE_DEPTH];

	for (unsigned int round = 0; round < 5; round++) {
		for (unsigned int at = 0; at < QUEUE_DEPTH; at++) {
			uint32_t length = 1 + seeded_below(slot - 1);
			size_t source = seeded_below(MEMORY_BYTES - length);
			size_t target = at * slot + seeded_below(slot - length);
			struct ibv_sge room = piece(link.to, target, length);
			bool last = at == QUEUE_DEPTH - 1;

			sources[at] = piece(link.from, source, length);
			chain[at] = (struct ibv_send_wr){
				.wr_id = at,
				.next = last ? NULL : &chain[at + 1],
				.opcode = IBV_WR_SEND,
				.send_flags = last ? IBV_SEND_SIGNALED : 0,
				.sg_list = &sources[at],
				.num_sge = 1,
			};
			memcpy(link.to->expected + target, link.from->expected + source, length);
			post_receive(link.to, at, &room, 1);
		}
		post_send(link.from, chain);
		require_completion(link.from, QUEUE_DEPTH - 1, IBV_WC_SUCCESS);
		for (unsigned int at = 0; at < QUEUE_DEPTH; at++)
			receive(link.to, &chain[at], sources[at].length);
		verify_memory(link.to);
	}
	connection_close(link);
}

static void multicast(const struct route *route)
{
	const struct endpoint_options datagrams = { IBV_QPT_UD };
	struct connection link = connection_open(route, datagrams);
	struct endpoint *members[] = { link.to, endpoint_open(route->to, datagrams) };
	struct ibv_sge room = piece(members[1], 0, GRH_BYTES + MTU_BYTES);
	struct group group;

	endpoint_ready_to_receive(members[1], link.from);
	group = group_open(link.from, link.to);
	require_equal(ibv_attach_mcast(members[0]->qp, &group.gid, group.lid), 0);
	require_equal(ibv_attach_mcast(members[1]->qp, &group.gid, group.lid), 0);
	for (unsigned int round = 0; round < ROUNDS; round++)
		send_one(link.from, members, COUNT(members), round, MULTICAST_QPN);

	require_equal(ibv_detach_mcast(members[1]->qp, &group.gid, group.lid), 0);
	post_receive(members[1], 0, &room, 1);
	for (unsigned int round = 0; round < 2; round++)
		send_one(link.from, members, 1, round, MULTICAST_QPN);
	require_no_completion(members[1]);
	verify_memory(members[1]);

	require_equal(ibv_detach_mcast(members[0]->qp, &group.gid, group.lid), 0);
	group_close(&group, link.from, link.to);
	endpoint_close(members[1]);
	connection_close(link);
}

#define VARIANT(name, function, ...) \
	static void name(const struct route *route) { function(route, __VA_ARGS__); }

VARIANT(rc_send, sends, IBV_QPT_RC, false)
VARIANT(uc_send, sends, IBV_QPT_UC, false)
VARIANT(ud_send, sends, IBV_QPT_UD, false)
VARIANT(rc_srq, sends, IBV_QPT_RC, true)
VARIANT(ud_srq, sends, IBV_QPT_UD, true)
VARIANT(rc_write, writes, IBV_QPT_RC)
VARIANT(uc_write, writes, IBV_QPT_UC)

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(rc_send), CASE(uc_send), CASE(ud_send), CASE(rc_srq), CASE(ud_srq),
		CASE(rc_write), CASE(uc_write), CASE(rc_read), CASE(rc_atomics), CASE(rc_chains),
		CASE(multicast),
	};

	return run_cases(argc, argv, cases, COUNT(cases));
}
