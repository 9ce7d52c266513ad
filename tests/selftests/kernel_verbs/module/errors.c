// SPDX-License-Identifier: GPL-2.0
/* Requests that fail, and those that are flushed after them. */

#include "cases.h"

#define DEPTH 8
/* The key's index stays, so the card finds a region whose key differs. */
#define WRONG(key) ((key) ^ BIT(31) ^ BIT(7))

static void post_receives_from(const struct pair *pair, u64 first, u32 count, u32 length)
{
	struct ib_sge target = piece(pair->end, 0, length);

	post_same_receives(pair, first, count, &target, 1);
}

static void require_flushed(const struct pair *pair, const struct completions *queue, u64 first,
			    u32 count)
{
	for (u32 i = 0; i < count; i++)
		require(require_completion(queue, first + i, IB_WC_WR_FLUSH_ERR).qp == pair->qp);
	require_no_completion(queue);
}

/* The request fails though it is not signalled, and takes the rest of its chain and QP along. */
static void fails_with(struct link *link, union request request, struct ib_sge local,
		       enum ib_wc_status status)
{
	union request rest[] = { request_to(link, IB_WR_SEND, 0), request_to(link, IB_WR_SEND, 0) };

	request.wr.send_flags = 0;
	request.wr.sg_list = &local;
	request.wr.num_sge = 1;
	request.wr.next = &rest[0].wr;
	rest[0].wr.next = &rest[1].wr;
	rest[0].wr.wr_id = 1;
	rest[1].wr.wr_id = 2;
	post_receives_from(&link->from, 10, 3, 64);
	require_equal(ib_post_send(link->from.qp, &request.wr, NULL), 0);

	require(require_completion(link->from.sends, 0, status).qp == link->from.qp);
	require_flushed(&link->from, link->from.sends, 1, 2);
	require_flushed(&link->from, link->from.receives, 10, 3);
	require_equal(pair_state(&link->from), IB_QPS_ERR);
	verify_memory(link->from.end);
	verify_memory(link->to.end);

	link_reconnect(link);
	transfer(link, (struct message){ IB_WR_SEND, 100 });
}

static void wrong_local_key(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC });
	struct ib_sge source = piece(link->from.end, 0, 100);

	source.lkey = WRONG(link->from.end->rkey);
	fails_with(link, request_to(link, IB_WR_RDMA_WRITE, 0), source, IB_WC_LOC_PROT_ERR);
}

static void wrong_remote_key(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC });
	union request request = request_to(link, IB_WR_RDMA_READ, 0);

	request.rdma.rkey = WRONG(request.rdma.rkey);
	fails_with(link, request, piece(link->from.end, 0, 100), IB_WC_REM_ACCESS_ERR);
	wait_until(test_bit(IB_EVENT_QP_ACCESS_ERR, &link->to.events));
}

static void receiver_never_ready(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC, .impatient = true });

	fails_with(link, request_to(link, IB_WR_SEND, 0), piece(link->from.end, 0, 100),
		   IB_WC_RNR_RETRY_EXC_ERR);
}

static void silent_peer(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC, .impatient = true });

	pair_move(&link->to, IB_QPS_RESET);
	fails_with(link, request_to(link, IB_WR_SEND, 0), piece(link->from.end, 0, 100),
		   IB_WC_RETRY_EXC_ERR);
}

/* Some firmware names the wrong WQE when the receive in the ring's last slot fails. */
static void short_receive_in_each_slot(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC, { .max_recv_wr = DEPTH } });

	for (u32 slot = 0; slot <= DEPTH; slot++) {
		for (u32 i = 0; i < slot; i++) {
			post_receive(&link->to, i, NULL, 0);
			post_simple_send(link, i, 0, 0);
			require_completion(link->to.receives, i, IB_WC_SUCCESS);
		}
		post_receives_from(&link->to, 100, DEPTH, 10);
		post_simple_send(link, slot, 11, 0);
		require_completion(link->to.receives, 100, IB_WC_LOC_LEN_ERR);
		require_flushed(&link->to, link->to.receives, 101, DEPTH - 1);
		require_completion(link->from.sends, slot, IB_WC_REM_INV_REQ_ERR);
		link_reconnect(link);
	}
}

static void posted_in_error(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC });

	pair_move(&link->from, IB_QPS_ERR);
	for (u64 id = 0; id < 40; id += 2) {
		post_simple_send(link, id, 1, 0);
		post_simple_send(link, id + 1, 1, IB_SEND_SIGNALED);
		post_receives_from(&link->from, id, 2, 1);
		require_flushed(&link->from, link->from.sends, id, 2);
		require_flushed(&link->from, link->from.receives, id, 2);
	}
}

/* An error stops only the send queue of a UD QP, and IPoIB restarts that. */
static void datagram_send_error(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_UD });
	union request request = request_to(link, IB_WR_SEND, 0);
	struct ib_sge source = piece(link->from.end, 0, 100);

	source.lkey = WRONG(link->from.end->rkey);
	request.wr.sg_list = &source;
	request.wr.num_sge = 1;
	require_equal(ib_post_send(link->from.qp, &request.wr, NULL), 0);
	require_completion(link->from.sends, 0, IB_WC_LOC_PROT_ERR);
	require_equal(pair_state(&link->from), IB_QPS_SQE);
	pair_move(&link->from, IB_QPS_RTS);
	transfer(link, (struct message){ IB_WR_SEND, 100 });
}

/* The requests before the refused one go out, and the queue stays usable. */
static void refused_in_a_chain(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC });
	struct ib_sge *list = allocate(MOST_ENTRIES * sizeof(*list));
	struct ib_recv_wr bad_receive = { .sg_list = list, .num_sge = MOST_ENTRIES };
	struct ib_recv_wr receive = { .next = &bad_receive, .wr_id = 1 };
	struct ib_send_wr bad_send = { .opcode = IB_WR_SEND, .sg_list = list, .num_sge = MOST_ENTRIES };
	union request send = request_to(link, IB_WR_SEND, 0);
	const struct ib_recv_wr *refused_receive;
	const struct ib_send_wr *refused_send;

	send.wr.next = &bad_send;
	require_equal(post_receives(&link->to, &receive, &refused_receive), -EINVAL);
	require(refused_receive == &bad_receive);
	require_equal(ib_post_send(link->from.qp, &send.wr, &refused_send), -EINVAL);
	require(refused_send == &bad_send);
	require_completion(link->from.sends, 0, IB_WC_SUCCESS);
	require_completion(link->to.receives, 1, IB_WC_SUCCESS);
	stream(link, (struct stream){ 100 });
}

/* A QP takes its completions along, gives its SRQ's slots back, and leaves the others' alone. */
static void destroyed_with_completions(const struct route *route)
{
	struct link_options options = { IB_QPT_RC, { .max_recv_wr = DEPTH }, .shared = true };
	struct link *links[2] = { link_open(route, options) };

	links[1] = link_beside(links[0]);
	for (u32 i = 0; i < DEPTH; i++) {
		post_receive(&links[0]->to, i, NULL, 0);
		post_simple_send(links[i % 2], i, 0, IB_SEND_SIGNALED);
		require_completion(links[0]->from.sends, i, IB_WC_SUCCESS);
	}
	pair_destroy(&links[1]->to);
	for (u32 i = 0; i < DEPTH; i += 2)
		require(require_completion(links[0]->to.receives, i, IB_WC_SUCCESS).qp ==
			links[0]->to.qp);
	require_no_completion(links[0]->to.receives);
	stream(links[0], (struct stream){ 100, .to_the_brim = true });
}

const struct test_case error_cases[] = {
	CASE(wrong_local_key), CASE(wrong_remote_key), CASE(receiver_never_ready), CASE(silent_peer),
	CASE(short_receive_in_each_slot), CASE(posted_in_error), CASE(datagram_send_error),
	CASE(refused_in_a_chain), CASE(destroyed_with_completions), {}
};
