// SPDX-License-Identifier: GPL-2.0
/* Rings of awkward depths, through their ends and the ends of their counters. */

#include "cases.h"

static const u32 depths[] = { 1, 3, 100, 255, 257, 1000 };

static struct link_options of_depth(enum ib_qp_type type, u32 depth, u32 entries)
{
	return (struct link_options){ type, { depth, depth, entries, entries } };
}

/* The peer has no receive, so the sends wait in their queue until the QP fails. */
static void flush_when_full(struct link *link)
{
	struct pair *pair = &link->from;

	for (u32 id = 0; id < pair->granted.max_send_wr; id++)
		post_simple_send(link, id, 1, id % 5 ? 0 : IB_SEND_SIGNALED);
	post_same_receives(pair, 0, pair->granted.max_recv_wr, NULL, 0);
	pair_move(pair, IB_QPS_ERR);
	for (u32 id = 0; id < pair->granted.max_send_wr; id++)
		require_completion(pair->sends, id, IB_WC_WR_FLUSH_ERR);
	for (u32 id = 0; id < pair->granted.max_recv_wr; id++)
		require_completion(pair->receives, id, IB_WC_WR_FLUSH_ERR);
	require_no_completion(pair->sends);
	require_no_completion(pair->receives);
}

/* The argument, if there is one, is the least number of messages at each depth. */
static void odd_depths(const struct route *route)
{
	u32 messages = 300;

	if (*route->arguments)
		require_equal(kstrtou32(route->arguments, 10, &messages), 0);
	for (size_t i = 0; i < ARRAY_SIZE(depths); i++) {
		size_t resources = deferred_count();
		struct link *link = link_open(route, of_depth(IB_QPT_RC, depths[i], 2));

		note("depth %u is granted as %u", depths[i], link->from.granted.max_send_wr);
		stream(link, (struct stream){ max(messages, 10 * depths[i]), .signal_every = 7 });
		flush_when_full(link);
		link_reconnect(link);
		stream(link, (struct stream){ 2 * depths[i], .signal_every = 1 });
		release_to(resources);
	}
}

static void odd_srq_depths(const struct route *route)
{
	for (size_t i = 0; i < ARRAY_SIZE(depths); i++) {
		struct link_options options = of_depth(IB_QPT_RC, depths[i], 2);

		options.shared = true;
		stream(link_open(route, options), (struct stream){ 100 + 4 * depths[i] });
	}
}

/*
 * Passes 2^16 requests, where the cards' counters wrap. No test can wait for 2^32, so a driver
 * with such counters has to start them near their end.
 */
static void counter_wrap(const struct route *route)
{
	struct link *link = link_open(route, of_depth(IB_QPT_RC, 257, 1));

	stream(link, (struct stream){ U16_MAX + 1000, .signal_every = 100 });
	flush_when_full(link);
}

/* The one completion of a round names the same slot as the last round's, a whole ring later. */
static void only_last_signalled(const struct route *route)
{
	for (size_t i = 0; i < ARRAY_SIZE(depths); i++) {
		struct link_options options = of_depth(IB_QPT_RC + i % 3, depths[i], 1);
		struct link *link;

		options.cap.max_recv_wr = 2 * depths[i] + 64;
		link = link_open(route, options);
		stream(link, (struct stream){ 6 * link->from.granted.max_send_wr, .to_the_brim = true });
	}
}

const struct test_case ring_cases[] = {
	CASE(odd_depths), CASE(odd_srq_depths), CASE(counter_wrap), CASE(only_last_signalled), {}
};

/* The arguments are the QP's depth, entries and inline bytes. */
static void uneven_requests(const struct route *route)
{
	struct link_options options = { IB_QPT_RC, .cap.max_recv_sge = 1 };
	struct ib_qp_cap *cap = &options.cap;
	struct link *link;
	u32 messages;

	require_equal(sscanf(route->arguments, "%u %u %u", &cap->max_send_wr, &cap->max_send_sge,
			     &cap->max_inline_data), 3);
	cap->max_recv_wr = 2 * cap->max_send_wr + 64;
	link = link_open(route, options);
	messages = 4 * link->from.granted.max_send_wr;
	stream(link, (struct stream){ messages, .to_the_brim = true, .largest = true });
	stream(link, (struct stream){ messages, .signal_every = 5 });
	stream(link, (struct stream){ messages, .to_the_brim = true, .largest = true });
	stream(link, (struct stream){ messages, .to_the_brim = true });
	flush_when_full(link);
}

const struct test_case shrinking_cases[] = { CASE(uneven_requests), {} };
