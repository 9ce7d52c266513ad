// SPDX-License-Identifier: GPL-2.0
/* Interrupts, asynchronous events, and completions that the core polls for. */

#include <linux/kthread.h>

#include "cases.h"

#define HELD 12
#define RACED 1000

/* Returns once the message has been received, and so has had its chance to raise an event. */
static void send_empty(const struct link *link, int flags)
{
	post_receive(&link->to, 0, NULL, 0);
	post_simple_send(link, 0, 0, flags | IB_SEND_SIGNALED);
	require_completion(link->from.sends, 0, IB_WC_SUCCESS);
	require_completion(link->to.receives, 0, IB_WC_SUCCESS);
}

/* Events of one vector come in order, so one on another CQ shows that none is under way. */
static int interrupts_so_far(const struct link *link)
{
	struct completions *other = link->to.sends;
	struct link back = { link->options, .from = link->to, .to = link->from };
	int before = atomic_read(&other->interrupts);

	require_equal(ib_req_notify_cq(other->cq, IB_CQ_NEXT_COMP), 0);
	post_receive(&back.to, 0, NULL, 0);
	post_simple_send(&back, 0, 0, IB_SEND_SIGNALED);
	wait_until(atomic_read(&other->interrupts) > before);
	require_completion(other, 0, IB_WC_SUCCESS);
	require_completion(back.to.receives, 0, IB_WC_SUCCESS);
	return atomic_read(&link->to.receives->interrupts);
}

static void one_interrupt_per_arming(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC });
	struct completions *queue = link->to.receives;

	/* More rounds than the arming doorbell has sequence numbers. */
	for (int round = 0; round < 6; round++) {
		send_empty(link, 0);
		require_equal(interrupts_so_far(link), round);
		require_equal(ib_req_notify_cq(queue->cq, IB_CQ_NEXT_COMP), 0);
		post_receive(&link->to, 0, NULL, 0);
		post_simple_send(link, 0, 0, 0);
		wait_until(atomic_read(&queue->interrupts) > round);
		require_completion(queue, 0, IB_WC_SUCCESS);
	}
}

static void solicited_interrupt(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC });

	require_equal(ib_req_notify_cq(link->to.receives->cq, IB_CQ_SOLICITED), 0);
	send_empty(link, 0);
	require_equal(interrupts_so_far(link), 0);
	send_empty(link, IB_SEND_SOLICITED);
	require_equal(interrupts_so_far(link), 1);
}

/* A completion between the last poll and the arming is either reported or raises an event. */
static void missed_completion(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC });
	struct completions *queue = link->to.receives;
	int missed;

	post_receive(&link->to, 0, NULL, 0);
	post_simple_send(link, 0, 0, IB_SEND_SIGNALED);
	require_completion(link->from.sends, 0, IB_WC_SUCCESS);
	missed = ib_req_notify_cq(queue->cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS);
	require(missed >= 0);
	wait_until(missed || atomic_read(&queue->interrupts));
	require_completion(queue, 0, IB_WC_SUCCESS);
}

static void srq_limit(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC, .shared = true });
	struct shared_queue *shared = link->to.shared;
	struct ib_srq_attr attributes = { .srq_limit = 5 };

	for (u32 id = 0; id < 8; id++)
		post_receive(&link->to, id, NULL, 0);
	require_equal(ib_modify_srq(shared->srq, &attributes, IB_SRQ_LIMIT), 0);
	for (u32 id = 0; id < 4; id++) {
		require_equal(ib_query_srq(shared->srq, &attributes), 0);
		require_equal(attributes.srq_limit, 5);
		require_equal(shared->events, 0);
		post_simple_send(link, id, 0, 0);
		require_completion(link->to.receives, id, IB_WC_SUCCESS);
	}
	wait_until(test_bit(IB_EVENT_SRQ_LIMIT_REACHED, &shared->events));
	require_equal(ib_query_srq(shared->srq, &attributes), 0);
	require_equal(attributes.srq_limit, 0);
	require_equal(attributes.max_wr, shared->granted.max_wr);
	require_equal(attributes.max_sge, shared->granted.max_sge);

	attributes.srq_limit = shared->granted.max_wr + 2;
	require_equal(ib_modify_srq(shared->srq, &attributes, IB_SRQ_LIMIT), -EINVAL);
}

static void last_wqe(const struct route *route)
{
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC, .shared = true });

	post_receive(&link->to, 0, NULL, 0);
	pair_move(&link->to, IB_QPS_ERR);
	wait_until(test_bit(IB_EVENT_QP_LAST_WQE_REACHED, &link->to.events));
	/* The receive stays in the SRQ, for its other QPs. */
	require_no_completion(link->to.receives);
}

struct held_request {
	struct ib_cqe cqe;
	atomic_t flushes, other_completions;
};

struct held {
	struct link *link;
	struct held_request sends[HELD], receives[HELD];
};

static void on_held_completion(struct ib_cq *cq, struct ib_wc *completion)
{
	struct held_request *request = container_of(completion->wr_cqe, struct held_request, cqe);

	atomic_inc(completion->status == IB_WC_WR_FLUSH_ERR ? &request->flushes :
							      &request->other_completions);
}

/* Posts receives that nothing comes for, and sends that the peer is never ready for. */
static struct held *hold_requests(const struct route *route)
{
	struct held *held = allocate(sizeof(*held));
	struct link *link = link_open(route, (struct link_options){ IB_QPT_RC, .callbacks = true });

	held->link = link;
	for (int i = 0; i < HELD; i++) {
		held->sends[i].cqe.done = held->receives[i].cqe.done = on_held_completion;
		post_receive(&link->from, (uintptr_t)&held->receives[i].cqe, NULL, 0);
		post_simple_send(link, (uintptr_t)&held->sends[i].cqe, 8, i % 3 ? 0 : IB_SEND_SIGNALED);
	}
	return held;
}

static void require_each_flushed_once(const struct held *held)
{
	for (int i = 0; i < HELD; i++) {
		require_equal(atomic_read(&held->sends[i].other_completions), 0);
		require_equal(atomic_read(&held->sends[i].flushes), 1);
		require_equal(atomic_read(&held->receives[i].other_completions), 0);
		require_equal(atomic_read(&held->receives[i].flushes), 1);
	}
}

static void drain(const struct route *route)
{
	struct held *held = hold_requests(route);

	ib_drain_qp(held->link->from.qp);
	require_each_flushed_once(held);
	ib_drain_qp(held->link->to.qp);
}

/* Notes "holding" once it is ready for the script to break the first card. */
static void hold(const struct route *route)
{
	const struct card *card = route->from.card;
	struct held *held = hold_requests(route);

	note("holding");
	wait_until(atomic_read(&card->fatal_events));
	note("told of the fatal error");
	for (int i = 0; i < HELD; i++)
		wait_until(atomic_read(&held->sends[i].flushes) &&
			   atomic_read(&held->receives[i].flushes));
	note("flushed");
	/* Consumers drain before they destroy, which must not wait for the card. */
	ib_drain_qp(held->link->from.qp);
	require_each_flushed_once(held);
	require_equal(atomic_read(&card->fatal_events), 1);
}

struct race {
	struct ib_cq *cq;
	atomic_t polled, times_seen[RACED];
};

static void poll_racing(struct race *race)
{
	struct ib_wc completions[4];
	int count = ib_poll_cq(race->cq, ARRAY_SIZE(completions), completions);

	for (int i = 0; i < count; i++) {
		if (completions[i].status == IB_WC_SUCCESS && completions[i].wr_id < RACED)
			atomic_inc(&race->times_seen[completions[i].wr_id]);
		atomic_inc(&race->polled);
	}
}

static int rival_poller(void *race)
{
	while (!kthread_should_stop()) {
		poll_racing(race);
		cond_resched();
	}
	return 0;
}

static void stop_thread(void *thread)
{
	kthread_stop(thread);
}

static void two_pollers(const struct route *route)
{
	struct link_options options = { IB_QPT_RC, { .max_send_wr = 100, .max_recv_wr = 100 } };
	struct race *race = allocate(sizeof(*race));
	struct link *link = link_open(route, options);

	if (num_online_cpus() < 2)
		skip("needs two CPUs");
	race->cq = link->to.receives->cq;
	defer(stop_thread, created(kthread_run(rival_poller, race, "rival_poller")));
	for (u32 id = 0; id < RACED; id++) {
		bool ends_round = id % 100 == 99;

		post_receive(&link->to, id, NULL, 0);
		post_simple_send(link, id, 0, ends_round ? IB_SEND_SIGNALED : 0);
		poll_racing(race);
		if (!ends_round)
			continue;
		wait_until((poll_racing(race), atomic_read(&race->polled) > id));
		require_completion(link->from.sends, id, IB_WC_SUCCESS);
	}
	for (u32 id = 0; id < RACED; id++)
		require_equal(atomic_read(&race->times_seen[id]), 1);
}

const struct test_case event_cases[] = {
	CASE(one_interrupt_per_arming), CASE(solicited_interrupt), CASE(missed_completion),
	CASE(srq_limit), CASE(last_wqe), CASE(drain), CASE(two_pollers), {}
};

const struct test_case fatal_cases[] = { CASE(hold), {} };
