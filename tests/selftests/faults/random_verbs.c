// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: random_verbs DEVICE SEED SECONDS [fuzz]
 *
 * Calls seeded random verbs from several threads, in one short-lived process after another. Any verb
 * may fail, since the card may be failing; but a write that succeeds must have moved its bytes.
 * With "fuzz", the kernel also gets damaged copies of each request, and only it has to survive.
 */

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "device.h"
#include "mutate.h"

#define THREADS 3
#define VERBS_PER_THREAD 150
#define SLOTS 4
#define MEMORY_BYTES (64 << 10)
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
		IBV_ACCESS_REMOTE_ATOMIC)

static struct totals {
	_Atomic unsigned long verbs, verified;
	struct mutant_counts mutants;
} *totals;

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_port_attr port;
static bool fuzzing;

/* What one thread has made. */
struct pool {
	pthread_t thread;
	unsigned int seed;
	int requests;
	struct ibv_mr *mrs[SLOTS];
	struct ibv_cq *cqs[SLOTS];
	struct ibv_srq *srqs[SLOTS];
	struct ibv_qp *qps[SLOTS];
	struct ibv_ah *ah;
	uint8_t memory[MEMORY_BYTES], checked[2][MEMORY_BYTES];
};

#define any(array) (&(array)[random_below(COUNT(array))])

/* Makes the object if the slot is empty, and otherwise destroys it if nothing uses it. */
#define toggle(slot, create, destroy)		\
	do {					\
		if (!*(slot))			\
			*(slot) = (create);	\
		else if (!destroy(*(slot)))	\
			*(slot) = NULL;		\
	} while (0)

static uint32_t some_size(int most_bits)
{
	return 1 + random_below(1 << random_below(most_bits + 1));
}

static void toggle_mr(struct pool *pool)
{
	struct ibv_mr **mr = any(pool->mrs);
	uint32_t start = random_below(MEMORY_BYTES / 2);

	toggle(mr, ibv_reg_mr(pd, pool->memory + start, some_size(15), ACCESS), ibv_dereg_mr);
}

static void toggle_cq(struct pool *pool)
{
	struct ibv_cq **cq = any(pool->cqs);
	int vector = random_below(context->num_comp_vectors);

	toggle(cq, ibv_create_cq(context, some_size(10), NULL, NULL, vector), ibv_destroy_cq);
}

static void toggle_srq(struct pool *pool)
{
	struct ibv_srq_init_attr size = { .attr = { some_size(8), some_size(3) } };
	struct ibv_srq **srq = any(pool->srqs);

	toggle(srq, ibv_create_srq(pd, &size), ibv_destroy_srq);
}

static void toggle_qp(struct pool *pool)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
	struct ibv_qp **qp = any(pool->qps);
	struct ibv_qp_init_attr queues = {
		.qp_type = *any(types),
		.send_cq = *any(pool->cqs),
		.recv_cq = *any(pool->cqs),
		.cap = { some_size(8), some_size(8), some_size(3), some_size(3) },
	};

	queues.srq = queues.qp_type == IBV_QPT_UC ? NULL : *any(pool->srqs);
	if (queues.send_cq && queues.recv_cq)
		toggle(qp, ibv_create_qp(pd, &queues), ibv_destroy_qp);
	for (int steps = random_below(8); *qp && steps && (*qp)->state < IBV_QPS_RTS; steps--)
		advance(*qp, port.lid);
}

static void move_qp(struct pool *pool)
{
	struct ibv_qp_attr attributes = { .qp_state = random_below(IBV_QPS_ERR + 1) };
	struct ibv_qp *qp = *any(pool->qps);
	struct ibv_qp_init_attr created;

	if (!qp)
		return;
	if (random_below(3))
		advance(qp, port.lid);
	else
		ibv_modify_qp(qp, &attributes, IBV_QP_STATE);
	ibv_query_qp(qp, &attributes, IBV_QP_STATE, &created);
}

static void post(struct pool *pool)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_RDMA_READ,
	};
	struct ibv_mr *local = *any(pool->mrs), *remote = *any(pool->mrs);
	struct ibv_qp *qp = *any(pool->qps);
	struct ibv_sge piece;
	struct ibv_recv_wr receive = { .sg_list = &piece, .num_sge = 1 }, *refused_receive;
	struct ibv_send_wr send = { .sg_list = &piece, .num_sge = 1 }, *refused_send;

	if (!qp || !local || !remote || !pool->ah || qp->state < IBV_QPS_RTS)
		return;
	pool->requests += 2;
	piece = (struct ibv_sge){ (uintptr_t)local->addr, local->length, local->lkey };
	if (qp->srq)
		ibv_post_srq_recv(qp->srq, &receive, &refused_receive);
	else
		ibv_post_recv(qp, &receive, &refused_receive);

	piece.length = some_size(8);
	send.send_flags = IBV_SEND_SIGNALED;
	if (qp->qp_type == IBV_QPT_UD) {
		send.opcode = opcodes[random_below(2)];
		send.wr.ud = (typeof(send.wr.ud)){ pool->ah, qp->qp_num };
	} else {
		send.opcode = opcodes[random_below(COUNT(opcodes) - (qp->qp_type == IBV_QPT_UC))];
		send.wr.rdma = (typeof(send.wr.rdma)){ (uintptr_t)remote->addr, remote->rkey };
	}
	ibv_post_send(qp, &send, &refused_send);
}

static void use_cq(struct pool *pool)
{
	struct ibv_cq *cq = *any(pool->cqs);
	struct ibv_wc completions[8];

	if (!cq)
		return;
	ibv_req_notify_cq(cq, random_below(2));
	/* libmthca hangs in resizing a CQ that has been overfilled, and crashes in polling one. */
	if (pool->requests > cq->cqe)
		return;
	if (!random_below(4))
		ibv_resize_cq(cq, some_size(10));
	ibv_poll_cq(cq, COUNT(completions), completions);
}

static void use_srq(struct pool *pool)
{
	struct ibv_srq_attr attributes = { .srq_limit = some_size(4) };
	struct ibv_srq *srq = *any(pool->srqs);

	if (srq && !ibv_modify_srq(srq, &attributes, IBV_SRQ_LIMIT))
		ibv_query_srq(srq, &attributes);
}

/* Few groups, so that the threads meet in them. */
static void use_multicast(struct pool *pool)
{
	union ibv_gid group = { .raw = { 0xff, 0x12, [15] = random_below(3) } };
	struct ibv_qp *qp = *any(pool->qps);

	if (qp && ibv_detach_mcast(qp, &group, 0xc001))
		ibv_attach_mcast(qp, &group, 0xc001);
}

static void query(struct pool *pool)
{
	struct ibv_ah_attr address = { .dlid = port.lid, .port_num = 1 };
	struct ibv_port_attr attributes;
	struct ibv_device_attr_ex card;

	ibv_query_device_ex(context, NULL, &card);
	ibv_query_port(context, 1, &attributes);
	pool->ah = pool->ah ?: ibv_create_ah(pd, &address);
}

/* The verbs that ConnectX adds. The library refuses them on InfiniHost. */
static void use_extensions(struct pool *pool)
{
	struct ibv_xrcd_init_attr private = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
					      -1, O_CREAT };
	struct ibv_qp_init_attr_ex target = { .qp_type = IBV_QPT_XRC_RECV,
					      .comp_mask = IBV_QP_INIT_ATTR_XRCD };
	struct ibv_modify_cq_attr moderation = { IBV_CQ_ATTR_MODERATE, { 2, 10 } };
	struct ibv_mw *window = ibv_alloc_mw(pd, IBV_MW_TYPE_1 + random_below(2));
	struct ibv_mr *mr = *any(pool->mrs);
	struct ibv_cq *cq = *any(pool->cqs);

	if (window)
		ibv_dealloc_mw(window);
	if (mr)
		ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_ACCESS, NULL,
			     pool->memory, some_size(15), ACCESS);
	if (cq)
		ibv_modify_cq(cq, &moderation);
	target.xrcd = ibv_open_xrcd(context, &private);
	if (target.xrcd)
		ibv_create_qp_ex(context, &target);
}

static bool write_succeeds(struct ibv_qp *qp, struct ibv_mr *mr, uint32_t length)
{
	struct ibv_sge source = { (uintptr_t)mr->addr, length, mr->lkey };
	struct ibv_send_wr write = {
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &source,
		.num_sge = 1,
		.wr.rdma = { source.addr + MEMORY_BYTES, mr->rkey },
	}, *refused;
	struct ibv_wc completion;

	while (qp->state != IBV_QPS_RTS)
		if (advance(qp, port.lid))
			return false;
	if (ibv_post_send(qp, &write, &refused))
		return false;
	/* A dead card completes nothing. */
	for (int polls = 0; polls < 500; polls++, usleep(1000))
		if (ibv_poll_cq(qp->send_cq, 1, &completion) > 0)
			return completion.status == IBV_WC_SUCCESS;
	return false;
}

static void verify_write(struct pool *pool)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, pool->checked, sizeof(pool->checked), ACCESS);
	struct ibv_cq *cq = ibv_create_cq(context, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr queues = { NULL, cq, cq, NULL, { 1, 1, 1, 1 }, IBV_QPT_RC };
	struct ibv_qp *qp = mr && cq ? ibv_create_qp(pd, &queues) : NULL;
	uint32_t length = some_size(16);

	memset(pool->checked[0], 1 + random_below(255), length);
	memset(pool->checked[1], 0, length);
	if (qp && write_succeeds(qp, mr, length) && !fuzzing) {
		require(!memcmp(pool->checked[0], pool->checked[1], length));
		totals->verified++;
	}
	if (qp)
		ibv_destroy_qp(qp);
	if (cq)
		ibv_destroy_cq(cq);
	if (mr)
		ibv_dereg_mr(mr);
}

static void *work(void *argument)
{
	static void (*const actions[])(struct pool *) = {
		toggle_mr, toggle_mr, toggle_cq, toggle_cq, toggle_srq, toggle_qp, toggle_qp, toggle_qp,
		move_qp, move_qp, post, post, post, post, use_cq, use_cq, use_srq, use_multicast, query,
		use_extensions, verify_write,
	};
	struct pool *pool = argument;

	seed_thread(pool->seed);
	for (int count = 0; count < VERBS_PER_THREAD; count++, totals->verbs++)
		(*any(actions))(pool);
	return NULL;
}

/* Leaves what it has made for the kernel to take back. */
static void run_process(const char *name, unsigned int seed)
{
	static struct pool pools[THREADS];

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	alarm(fuzzing ? PATIENCE_SECONDS / 4 : 2 * PATIENCE_SECONDS);
	seed_thread(seed);
	context = open_named(name);
	if (!context || ibv_query_port(context, 1, &port) || !(pd = ibv_alloc_pd(context))) {
		usleep(200000);
		_exit(0);
	}
	before_request = fuzzing ? send_mutants : NULL;
	for (int index = 0; index < THREADS; index++) {
		pools[index].seed = seed * THREADS + index;
		require(!pthread_create(&pools[index].thread, NULL, work, &pools[index]));
	}
	for (int index = 0; index < THREADS; index++)
		pthread_join(pools[index].thread, NULL);
	_exit(0);
}

int main(int argc, char **argv)
{
	unsigned int seed;
	time_t deadline;
	int status;

	require(argc >= 4);
	seed = atoi(argv[2]) << 16;
	deadline = time(NULL) + atoi(argv[3]);
	fuzzing = argc > 4;
	totals = mmap(NULL, sizeof(*totals), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	require(totals != MAP_FAILED);
	mutants = &totals->mutants;
	do {
		if (!fork())
			run_process(argv[1], seed);
		require(wait(&status) > 0);
		/* The library may not survive what a mutant has done behind its back. */
		if (status && !(fuzzing && WIFSIGNALED(status)))
			fail("the process with seed %#x ended with status %#x", seed, status);
		seed++;
	} while (time(NULL) < deadline);
	if (fuzzing)
		printf("%lu mutants, of which the kernel took %lu\n", mutants->sent, mutants->taken);
	else
		printf("%lu actions, with %lu verified writes\n", totals->verbs, totals->verified);
	require(fuzzing ? mutants->taken : totals->verified);
	return 0;
}
