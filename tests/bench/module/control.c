// SPDX-License-Identifier: GPL-2.0
/* The verbs that make and query things. */

#include "meter.h"

#define ROUNDS 16
#define QUERIES 20
#define FEW 100

/* The objects that one round makes are destroyed within its sample. */
static void measure(const char *label, void (*round)(struct link *link), struct link *link)
{
	size_t resources = deferred_count();

	meter_attach();
	for (int i = -1; i < ROUNDS; i++) {
		size_t attached = deferred_count();

		meter_begin(label);
		round(link);
		release_to(attached);
		meter_end(label, i >= 0);
	}
	release_to(resources);
}

static void make_cq(struct link *link)
{
	completions_open(link->from.end, 63, false);
}

static struct pair *new_pair(const struct link *link)
{
	struct pair *pair = memcpy(allocate(sizeof(*pair)), &link->from, sizeof(*pair));

	require_equal(pair_create(pair, &link->options), 0);
	return pair;
}

static void make_qp(struct link *link)
{
	pair_connect(new_pair(link), &link->to, &link->options);
}

static void make_srq(struct link *link)
{
	shared_queue_open(link->from.end, 63, 1);
}

static void make_mr(struct link *link)
{
	dma_region_open(link->from.end->pd);
}

static void make_ah(struct link *link)
{
	address_open(link->from.end, link->to.end, false);
}

static void join_and_leave(struct link *link)
{
	union ib_gid group = { .raw = { 0xff, 0x12, 0x40, 0x1b, [15] = 7 } };

	require_equal(ib_attach_mcast(link->to.qp, &group, 0xc007), 0);
	require_equal(ib_detach_mcast(link->to.qp, &group, 0xc007), 0);
}

static void objects(const struct route *route)
{
	struct link *connected = link_open(route, (struct link_options){ IB_QPT_RC });
	struct link *datagram = link_open(route, (struct link_options){ IB_QPT_UD });

	measure(label_of("objects/create and destroy a CQ"), make_cq, connected);
	measure(label_of("objects/create, connect and destroy a QP"), make_qp, connected);
	measure(label_of("objects/create and destroy an SRQ"), make_srq, connected);
	measure(label_of("objects/create and destroy an AH"), make_ah, datagram);
	measure(label_of("objects/attach to a group and detach"), join_and_leave, datagram);
	transfer(connected, (struct message){ IB_WR_SEND, 100 });
	transfer(datagram, (struct message){ IB_WR_SEND, 100 });
}

/* Notes the answers, for the script to compare with what it had the subnet manager set. */
static void queries(const struct route *route)
{
	struct ib_device *device = route->from.device;
	u32 port = route->from.number;
	struct ib_port_attr attributes;
	union ib_gid gid;
	u16 pkey;

	for (int i = 0; i < QUERIES; i++) {
		require_equal(ib_query_port(device, port, &attributes), 0);
		require_equal(ib_query_pkey(device, port, 1, &pkey), 0);
		/* rdma_query_gid() would answer from the core's own cache. */
		require_equal(device->ops.query_gid(device, port, 0, &gid), 0);
	}
	note("%#x %#llx %#x", attributes.lid, be64_to_cpu(gid.global.subnet_prefix), pkey);
}

/* Makes as many QPs as the argument says, as a machine that has been up for a while has. */
static void use_qp_numbers(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC, { 1, 1, 1, 1 } });
	u32 count;

	require_equal(kstrtou32(route->arguments, 10, &count), 0);
	while (count--)
		new_pair(link);
}

static void add_qp(struct link *link)
{
	new_pair(link);
}

static void add_cq(struct link *link)
{
	completions_open(link->from.end, 1, false);
}

/* A new QP has the highest number, which is the worst case of a search. */
static void exchange(const char *label, struct link *beside)
{
	size_t resources = deferred_count();
	struct link *link = link_beside(beside);

	meter_attach();
	for (int i = 0; i < ROUNDS; i++) {
		struct link *next = i % 2 ? link : beside;

		post_receive(&next->to, i, NULL, 0);
		post_simple_send(next, i, 0, IB_SEND_SIGNALED);
		require_completion(next->to.receives, i, IB_WC_SUCCESS);
		require_equal(pair_state(&next->from), IB_QPS_RTS);
		meter_begin(label);
		require_completion(next->from.sends, i, IB_WC_SUCCESS);
		meter_end(label, 1);
	}
	release_to(resources);
}

/* The cost of one more object beside a few, and beside as many as the argument says. */
static void scale(const struct route *route)
{
	static const struct {
		const char *name;
		void (*add)(struct link *link), (*round)(struct link *link);
	} kinds[] = { { "QP", add_qp, make_qp }, { "CQ", add_cq, make_cq }, { "MR", make_mr, make_mr } };
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC, { 1, 1, 1, 1 } });
	u32 many;

	require_equal(kstrtou32(route->arguments, 10, &many), 0);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		size_t resources = deferred_count();

		for (u32 count = 1; count <= many; count++) {
			const char *amount = count == FEW ? "few" : "many";

			kinds[i].add(link);
			cond_resched();
			if (count != FEW && count != many)
				continue;
			measure(label_of("scale/%s/%s", kinds[i].name, amount), kinds[i].round, link);
			if (kinds[i].add == add_qp)
				exchange(label_of("scale/poll/%s", amount), link);
		}
		release_to(resources);
	}
}

const struct test_case control_cases[] = {
	CASE(objects), CASE(queries), CASE(use_qp_numbers), CASE(scale), {}
};
