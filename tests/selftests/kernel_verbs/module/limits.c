// SPDX-License-Identifier: GPL-2.0
/* The promises about the sizes of queues. See Documentation/limits.rst. */

#include "cases.h"

#define for_each_type(type) for (enum ib_qp_type type = IB_QPT_RC; type <= IB_QPT_UD; type++)

static const char *const type_names[] = { [IB_QPT_RC] = "RC", [IB_QPT_UC] = "UC", [IB_QPT_UD] = "UD" };

#define CAP_FORMAT "%u sends of %u entries or %u inline bytes, %u receives of %u"
#define CAP_VALUES(cap) (cap).max_send_wr, (cap).max_send_sge, (cap).max_inline_data, \
			(cap).max_recv_wr, (cap).max_recv_sge

static struct ib_qp_cap maxima_of(const struct port *port)
{
	const struct ib_device_attr *limits = &port->device->attrs;

	return (struct ib_qp_cap){ limits->max_qp_wr, limits->max_qp_wr, limits->max_send_sge,
				   limits->max_recv_sge };
}

/* These cases are about one card, so they stay on its port. */
static struct link *loopback(const struct route *route, struct link_options options)
{
	return link_open(&(struct route){ route->from, route->from }, options);
}

static struct pair *unmade_pair(const struct route *route)
{
	struct pair *pair = allocate(sizeof(*pair));

	pair->end = end_open(route->from);
	pair->sends = pair->receives = completions_open(pair->end, 1, false);
	return pair;
}

/* Creates and destroys a QP, and leaves what it was granted in `pair`. */
static int try_pair(struct pair *pair, enum ib_qp_type type, struct ib_qp_cap cap)
{
	int error = pair_create(pair, &(struct link_options){ type, cap });

	pair_destroy(pair);
	return error;
}

static void qp_maxima_work(const struct route *route)
{
	struct ib_qp_cap most = maxima_of(&route->from);

	note(CAP_FORMAT, CAP_VALUES(most));
	for_each_type(type) {
		size_t resources = deferred_count();
		struct link *link = loopback(route, (struct link_options){ type, most });

		stream(link, (struct stream){ most.max_send_wr, .to_the_brim = true, .largest = true });
		transfer(link, (struct message){ type == IB_QPT_UD ? IB_WR_SEND_WITH_IMM : IB_WR_RDMA_WRITE,
						 MTU_BYTES, most.max_send_sge, most.max_recv_sge });
		release_to(resources);
	}
}

static void qp_maxima_are_exact(const struct route *route)
{
	struct ib_qp_cap most = maxima_of(&route->from);
	const struct ib_qp_cap excesses[] = {
		{ most.max_send_wr + 1, 1, 1, 1 },
		{ 1, most.max_recv_wr + 1, 1, 1 },
		{ 1, 1, most.max_send_sge + 1, 1 },
		{ 1, 1, 1, most.max_recv_sge + 1 },
		{ U32_MAX, U32_MAX, U32_MAX, U32_MAX },
	};
	struct pair *pair = unmade_pair(route);

	for_each_type(type)
		for (size_t i = 0; i < ARRAY_SIZE(excesses); i++)
			if (try_pair(pair, type, excesses[i]) != -EINVAL)
				fail("no EINVAL for %s with " CAP_FORMAT, type_names[type],
				     CAP_VALUES(excesses[i]));
}

static struct link *widest_link(const struct route *route)
{
	u32 entries = route->from.device->attrs.max_send_sge;

	return loopback(route, (struct link_options){ IB_QPT_RC, { .max_send_sge = entries } });
}

static void read_maximum_works(const struct route *route)
{
	u32 entries = route->from.device->attrs.max_sge_rd;

	note("max_sge_rd is %u", entries);
	transfer(widest_link(route), (struct message){ IB_WR_RDMA_READ, 5000, entries });
}

static void read_maximum_is_exact(const struct route *route)
{
	struct link *link = widest_link(route);
	union request request = request_to(link, IB_WR_RDMA_READ, 0);

	request.wr.num_sge = route->from.device->attrs.max_sge_rd + 1;
	request.wr.sg_list = allocate(request.wr.num_sge * sizeof(struct ib_sge));
	for (int i = 0; i < request.wr.num_sge; i++)
		request.wr.sg_list[i] = piece(link->from.end, i, 1);
	require_equal(ib_post_send(link->from.qp, &request.wr, NULL), -EINVAL);
}

static void srq_maxima_work(const struct route *route)
{
	const struct ib_device_attr *limits = &route->from.device->attrs;
	u32 entries = limits->max_srq_sge, depth = limits->max_srq_wr;
	struct link *link = loopback(route, (struct link_options){
		IB_QPT_RC, { limits->max_qp_wr, depth, entries, entries }, .shared = true,
	});
	struct ib_sge *list = allocate(entries * sizeof(*list));

	note("%u receives of %u entries", depth, entries);
	transfer(link, (struct message){ IB_WR_SEND, 5000, 1, entries });
	stream(link, (struct stream){ depth, .to_the_brim = true, .largest = true });
	/* The send queue may be too short to have used all of it at once. */
	for (u32 i = 0; i < entries; i++)
		list[i] = piece(link->to.end, i, 1);
	post_same_receives(&link->to, 0, depth, list, entries);
}

static int try_srq(const struct end *end, struct ib_srq_attr *attributes)
{
	struct ib_srq_init_attr init = { .attr = *attributes, .srq_type = IB_SRQT_BASIC };
	struct ib_srq *srq = ib_create_srq(end->pd, &init);

	*attributes = init.attr;
	return IS_ERR(srq) ? PTR_ERR(srq) : ib_destroy_srq_user(srq, NULL);
}

static void srq_maxima_are_exact(const struct route *route)
{
	const struct ib_device_attr *limits = &route->from.device->attrs;
	struct ib_srq_attr granted = { limits->max_srq_wr, limits->max_srq_sge };
	struct end *end = end_open(route->from);

	require_equal(try_srq(end, &(struct ib_srq_attr){ limits->max_srq_wr + 1, 1 }), -EINVAL);
	require_equal(try_srq(end, &(struct ib_srq_attr){ 1, limits->max_srq_sge + 1 }), -EINVAL);
	require_equal(try_srq(end, &granted), 0);
	require_equal(granted.max_wr, limits->max_srq_wr);
	require_equal(granted.max_sge, limits->max_srq_sge);
}

/*
 * Flushed receives fill the CQ, as many QPs of them as that takes. The argument, if there is one,
 * is the most completions to wait for.
 */
static void cq_maximum_works(const struct route *route)
{
	struct link_options options = { IB_QPT_UD, { 1, route->from.device->attrs.max_qp_wr, 1, 1 } };
	u32 depth = route->from.device->attrs.max_cqe, total = depth, each = options.cap.max_recv_wr;
	struct pair *plan = unmade_pair(route);
	u32 *flushed;

	if (*route->arguments)
		require_equal(kstrtou32(route->arguments, 10, &total), 0);
	total = min(total, depth);
	note("%u completions in a CQ of %u", total, depth);
	plan->receives = completions_open(plan->end, depth, false);
	require_equal(plan->receives->cq->cqe, depth);
	for (u32 first = 0; first < total; first += each) {
		struct pair *pair = memcpy(allocate(sizeof(*pair)), plan, sizeof(*pair));

		require_equal(pair_create(pair, &options), 0);
		pair_connect(pair, pair, &options);
		post_same_receives(pair, first, min(each, total - first), NULL, 0);
		pair_move(pair, IB_QPS_ERR);
		cond_resched();
	}

	flushed = allocate(DIV_ROUND_UP(total, each) * sizeof(*flushed));
	for (u32 i = 0; i < total; i++) {
		struct ib_wc completion = next_completion(plan->receives);

		require_equal(completion.status, IB_WC_WR_FLUSH_ERR);
		require(completion.wr_id < total);
		require_equal(completion.wr_id % each, flushed[completion.wr_id / each]++);
		cond_resched();
	}
	require_no_completion(plan->receives);
	require_equal(plan->receives->events, 0);
}

static void cq_maximum_is_exact(const struct route *route)
{
	struct ib_cq_init_attr init = { .cqe = route->from.device->attrs.max_cqe + 1 };
	struct ib_cq *cq = ib_create_cq(route->from.device, NULL, NULL, NULL, &init);

	if (!IS_ERR(cq))
		ib_destroy_cq(cq);
	require_equal(PTR_ERR_OR_ZERO(cq), -EINVAL);
}

/* Creates QPs of every type and many sizes, and shows each to `check`. */
static void for_many_sizes(const struct route *route,
			   void (*check)(struct pair *pair, const struct link_options *asked))
{
	struct ib_qp_cap most = maxima_of(&route->from);
	u32 deep = most.max_send_wr;
	const struct ib_qp_cap sizes[] = {
		{ 1, 1, 1, 1 }, { 3, 100, 2, 3 }, { 257, 255, 5, 4 }, { 100, 3, 13, 17 },
		{ 16, 16, most.max_send_sge - 1, most.max_recv_sge - 1 },
		{ 16, 16, most.max_send_sge, most.max_recv_sge },
		{ deep / 2 + 1, 1, 1, 1 }, { deep, deep, 1, 1 },
	};
	struct pair *pair = unmade_pair(route);

	for_each_type(type) {
		for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
			struct link_options asked = { type, sizes[i] };

			require_equal(pair_create(pair, &asked), 0);
			check(pair, &asked);
			pair_destroy(pair);
		}
	}
}

static bool covers(struct ib_qp_cap large, struct ib_qp_cap small)
{
	return large.max_send_wr >= small.max_send_wr && large.max_recv_wr >= small.max_recv_wr &&
	       large.max_send_sge >= small.max_send_sge && large.max_recv_sge >= small.max_recv_sge;
}

static bool same(struct ib_qp_cap one, struct ib_qp_cap other)
{
	return covers(one, other) && covers(other, one) && one.max_inline_data == other.max_inline_data;
}

static void check_bounds(struct pair *pair, const struct link_options *asked)
{
	if (!covers(pair->granted, asked->cap) || !covers(maxima_of(&pair->end->port), pair->granted))
		fail("%s with " CAP_FORMAT " is granted " CAP_FORMAT, type_names[asked->type],
		     CAP_VALUES(asked->cap), CAP_VALUES(pair->granted));
}

static void granted_within_bounds(const struct route *route)
{
	for_many_sizes(route, check_bounds);
}

static void check_passed_back(struct pair *pair, const struct link_options *asked)
{
	struct ib_qp_cap first = pair->granted;
	int error;

	pair_destroy(pair);
	error = try_pair(pair, asked->type, first);
	if (error || !same(pair->granted, first))
		fail("%s with " CAP_FORMAT " is granted, and then %s", type_names[asked->type],
		     CAP_VALUES(first), error ? "refused" : "changed");
}

static void granted_can_be_passed_back(const struct route *route)
{
	for_many_sizes(route, check_passed_back);
}

static void check_query(struct pair *pair, const struct link_options *asked)
{
	struct ib_qp_init_attr init;
	struct ib_qp_attr queried;

	require_equal(ib_query_qp(pair->qp, &queried, IB_QP_CAP, &init), 0);
	if (!same(queried.cap, pair->granted) || !same(init.cap, pair->granted))
		fail("%s is granted " CAP_FORMAT ", and reports " CAP_FORMAT, type_names[asked->type],
		     CAP_VALUES(pair->granted), CAP_VALUES(queried.cap));
}

static void query_agrees(const struct route *route)
{
	for_many_sizes(route, check_query);
}

/* The widest of these have a stride that is larger than the card's largest descriptor. */
static void every_entry_count(const struct route *route)
{
	struct end *from = end_open(route->from), *to = end_open(route->from);
	struct ib_qp_cap most = maxima_of(&route->from);

	for (u32 entries = most.max_send_sge; entries; entries--) {
		u32 receive_entries = min(entries, most.max_recv_sge);
		struct link_options options = { IB_QPT_RC + entries % 3, { 2, 2, entries, receive_entries } };
		size_t resources = deferred_count();

		transfer(link_between(from, to, options),
			 (struct message){ IB_WR_SEND, MTU_BYTES, entries, receive_entries });
		release_to(resources);
	}
}

static void inline_granted_or_refused(const struct route *route)
{
	struct pair *pair = unmade_pair(route);

	for_each_type(type) {
		struct link_options options = { type, { 1, 1, 1, 1 } };
		u32 largest = 0;

		for (u32 step = SZ_2K; step; step /= 2) {
			int error;

			options.cap.max_inline_data = largest + step;
			error = try_pair(pair, type, options.cap);
			if (error) {
				require_equal(error, -EINVAL);
				continue;
			}
			largest += step;
			if (pair->granted.max_inline_data < largest)
				fail("%s with %u inline bytes is granted %u", type_names[type], largest,
				     pair->granted.max_inline_data);
		}
		note("%s takes up to %u inline bytes", type_names[type], largest);
		options.cap.max_inline_data = largest;
		transfer(loopback(route, options),
			 (struct message){ type == IB_QPT_UD ? IB_WR_SEND : IB_WR_RDMA_WRITE, largest,
					   .flags = IB_SEND_INLINE });
	}
}

const struct test_case limit_cases[] = {
	CASE(qp_maxima_work), CASE(qp_maxima_are_exact), CASE(read_maximum_works),
	CASE(read_maximum_is_exact), CASE(srq_maxima_work), CASE(srq_maxima_are_exact),
	CASE(cq_maximum_works), CASE(cq_maximum_is_exact), CASE(granted_within_bounds),
	CASE(granted_can_be_passed_back), CASE(query_agrees), CASE(every_entry_count),
	CASE(inline_granted_or_refused), {}
};
