// SPDX-License-Identifier: GPL-2.0
/* The cases in which it matters which CPU runs what. */

#include "meter.h"

#define ROUNDS 32

static void move_to(int cpu)
{
	require_equal(set_cpus_allowed_ptr(current, cpumask_of(cpu)), 0);
}

struct listener {
	/* Of the sample that the handler ends. */
	const char *label;
	int cpu;
	atomic_t calls;
};

static void on_interrupt(struct ib_cq *cq, void *context)
{
	struct listener *listener = context;

	meter_end(listener->label, 1);
	listener->cpu = smp_processor_id();
	atomic_inc_return(&listener->calls);
}

static void release_listened_cq(void *cq)
{
	ib_destroy_cq(cq);
}

/* The send is posted with interrupts off, on the CPU that will take the one that it causes. */
static void interrupt_once(const struct link *link, struct listener *listener, const char *label)
{
	union request request = request_to(link, IB_WR_RDMA_WRITE, 0);
	int calls = atomic_read(&listener->calls), error;

	require_equal(ib_req_notify_cq(link->from.sends->cq, IB_CQ_NEXT_COMP), 0);
	scoped_guard(irq) {
		error = ib_post_send(link->from.qp, &request.wr, NULL);
		meter_begin(label);
	}
	require_equal(error, 0);
	wait_until(atomic_read(&listener->calls) > calls);
	meter_end(label, 1);
	require_completion(link->from.sends, 0, IB_WC_SUCCESS);
}

static void interrupt(const struct route *route)
{
	struct link plan = *link_open(route, (struct link_options){ IB_QPT_RC }), *link;
	const char *to_handler = label_of("interrupt/to the handler");
	const char *whole = label_of("interrupt/whole");
	struct listener *listener = allocate(sizeof(*listener));
	struct ib_cq_init_attr init = { .cqe = ROUNDS };

	plan.from.sends = allocate(sizeof(*plan.from.sends));
	plan.from.sends->cq = created(ib_create_cq(route->from.device, on_interrupt, NULL, listener,
						   &init));
	defer(release_listened_cq, plan.from.sends->cq);
	link = link_beside(&plan);
	interrupt_once(link, listener, NULL);
	move_to(listener->cpu);

	meter_attach();
	for (int round = 0; round < ROUNDS; round++) {
		listener->label = to_handler;
		interrupt_once(link, listener, to_handler);
		listener->label = NULL;
		interrupt_once(link, listener, whole);
	}
}

static void watch_two_cpus(const char *label, struct link *const links[2])
{
	meter_begin(label);
	for (int round = 0; round < ROUNDS; round++) {
		struct link *link = links[round % 2];

		move_to(round % 2);
		meter_watch_this_cpu();
		post_receive(&link->to, round, NULL, 0);
		post_simple_send(link, round, 0, IB_SEND_SIGNALED);
		require_completion(link->from.sends, round, IB_WC_SUCCESS);
		require_completion(link->to.receives, round, IB_WC_SUCCESS);
	}
	meter_end(label, 1);
}

/* A lock is a word that is written. With one queue for both CPUs, the meter must find some. */
static void two_cpus(const struct route *route)
{
	struct link *plain = link_open(route, (struct link_options){ IB_QPT_RC });
	struct link_options shared = { IB_QPT_RC, .shared = true };
	struct link *const apart[] = { plain, link_between(plain->from.end, plain->to.end, plain->options) };
	struct link *const srqs[] = { link_open(route, shared), link_open(route, shared) };

	meter_attach();
	watch_two_cpus(label_of("two CPUs/different queues"), apart);
	watch_two_cpus(label_of("two CPUs/different SRQs"), srqs);
	watch_two_cpus(label_of("two CPUs/the same queues"), (struct link *const[]){ plain, plain });
}

const struct test_case sharing_cases[] = { CASE(interrupt), CASE(two_cpus), {} };
