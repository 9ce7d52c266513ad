// SPDX-License-Identifier: GPL-2.0

#include <linux/debugfs.h>
#include <linux/kthread.h>
#include <linux/prandom.h>
#include <linux/seq_buf.h>

#include "runner.h"

/* How long a case may still wait once a device is being removed. */
#define GRACE (10 * HZ)

struct deferred {
	struct deferred *earlier;
	void (*release)(void *object);
	void *object;
};

static const struct case_group *all_groups;
static struct dentry *folder;

/* Held while a case runs, so that no device goes away under it. */
static DEFINE_MUTEX(running);
static LIST_HEAD(cards);
static atomic_t removals_waiting;
static unsigned long removal_start;

static struct {
	const struct test_case *test;
	struct route route;
	struct task_struct *thread;
	struct completion ended;
	struct deferred *deferred;
	size_t deferred_count;
	struct rnd_state random;
} run;

static DEFINE_MUTEX(report_lock);
static char report_text[SZ_16K];
static struct seq_buf report = { .buffer = report_text, .size = sizeof(report_text) };
static char verdict[256];

void note(const char *format, ...)
{
	struct va_format text = { .fmt = format };
	va_list values;

	guard(mutex)(&report_lock);
	va_start(values, format);
	text.va = &values;
	seq_buf_printf(&report, "%pV\n", &text);
	va_end(values);
}

/* The first failure stands, since the later ones follow from it. */
static void conclude(const char *prefix, const char *format, va_list *values)
{
	struct va_format text = { .fmt = format, .va = values };

	scoped_guard(mutex, &report_lock)
		if (!strstarts(verdict, "fail"))
			snprintf(verdict, sizeof(verdict), "%s %pV", prefix, &text);
	if (current == run.thread)
		kthread_complete_and_exit(&run.ended, 0);
}

void skip(const char *format, ...)
{
	va_list values;

	va_start(values, format);
	conclude("skip", format, &values);
	va_end(values);
}

void fail_at(const char *file, int line, const char *format, ...)
{
	char prefix[48];
	va_list values;

	snprintf(prefix, sizeof(prefix), "fail %s:%d:", kbasename(file), line);
	va_start(values, format);
	conclude(prefix, format, &values);
	va_end(values);
}

bool out_of_patience(unsigned long start)
{
	if (atomic_read(&removals_waiting) && time_after(jiffies, READ_ONCE(removal_start) + GRACE))
		return true;
	return time_after(jiffies, start + PATIENCE);
}

void defer(void (*release)(void *object), void *object)
{
	struct deferred *step = kmalloc(sizeof(*step), GFP_KERNEL | __GFP_NOFAIL);

	*step = (struct deferred){ run.deferred, release, object };
	run.deferred = step;
	run.deferred_count++;
}

size_t deferred_count(void)
{
	return run.deferred_count;
}

void release_to(size_t count)
{
	while (run.deferred_count > count) {
		struct deferred step = *run.deferred;

		kfree(run.deferred);
		run.deferred = step.earlier;
		run.deferred_count--;
		step.release(step.object);
		cond_resched();
	}
}

static void release_memory(void *memory)
{
	kvfree(memory);
}

void *allocate(size_t bytes)
{
	void *memory = kvzalloc(bytes, GFP_KERNEL);

	require(memory);
	defer(release_memory, memory);
	return memory;
}

u32 seeded_below(u32 limit)
{
	return reciprocal_scale(prandom_u32_state(&run.random), limit);
}

void fill_seeded(void *memory, size_t bytes)
{
	prandom_bytes_state(&run.random, memory, bytes);
}

static const struct test_case *find_case(const char *name)
{
	for (const struct case_group *group = all_groups; group->name; group++)
		for (const struct test_case *test = group->cases; test->name; test++)
			if (!strcmp(test->name, name))
				return test;
	return NULL;
}

static bool find_port(char *text, struct port *port)
{
	const char *name = strsep(&text, ":");
	struct card *card;

	if (!text || kstrtou32(text, 10, &port->number))
		return false;
	list_for_each_entry(card, &cards, node) {
		port->card = card;
		port->device = card->device;
		if (!strcmp(dev_name(&card->device->dev), name))
			return rdma_is_port_valid(card->device, port->number);
	}
	return false;
}

static int case_thread(void *unused)
{
	run.thread = current;
	prandom_seed_state(&run.random, 1);
	run.test->run(&run.route);
	kthread_complete_and_exit(&run.ended, 0);
}

/* A case has a thread of its own so that a failure can end it from any depth. */
static void run_command(char *command)
{
	const char *name = strsep(&command, " ");
	struct task_struct *thread;

	run.test = find_case(name);
	if (!run.test)
		return fail("there is no case '%s'", name);
	if (!find_port(strsep(&command, " "), &run.route.from) ||
	    !find_port(strsep(&command, " "), &run.route.to))
		return fail("two ports must follow the case, each as DEVICE:PORT");
	run.route.arguments = command ?: "";

	init_completion(&run.ended);
	thread = kthread_run(case_thread, NULL, KBUILD_MODNAME);
	if (IS_ERR(thread))
		return fail("cannot start a thread: %pe", thread);
	wait_for_completion_state(&run.ended, TASK_IDLE);
	run.thread = NULL;
	release_to(0);
}

static ssize_t run_write(struct file *file, const char __user *text, size_t length, loff_t *offset)
{
	char *command = memdup_user_nul(text, min(length, PAGE_SIZE));

	if (IS_ERR(command))
		return PTR_ERR(command);
	guard(mutex)(&running);
	scoped_guard(mutex, &report_lock) {
		seq_buf_clear(&report);
		strscpy(verdict, "pass");
	}
	run_command(strim(command));
	note("%s", verdict);
	kfree(command);
	return length;
}

static const struct file_operations run_fops = { .owner = THIS_MODULE, .write = run_write };

static int report_show(struct seq_file *file, void *unused)
{
	guard(mutex)(&report_lock);
	seq_write(file, report_text, seq_buf_used(&report));
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(report);

static int cases_show(struct seq_file *file, void *unused)
{
	for (const struct case_group *group = all_groups; group->name; group++)
		for (const struct test_case *test = group->cases; test->name; test++)
			seq_printf(file, "%s %s\n", group->name, test->name);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(cases);

static void on_device_event(struct ib_event_handler *handler, struct ib_event *event)
{
	if (event->event == IB_EVENT_DEVICE_FATAL)
		atomic_inc(&container_of(handler, struct card, events)->fatal_events);
}

static struct ib_client client;

static int add_card(struct ib_device *device)
{
	struct card *card = kzalloc(sizeof(*card), GFP_KERNEL);
	u32 port;

	if (!card)
		return -ENOMEM;
	card->device = device;
	memcpy(&card->attributes_when_added, &device->attrs, sizeof(device->attrs));
	card->least_mad_size_when_added = SIZE_MAX;
	rdma_for_each_port(device, port)
		card->least_mad_size_when_added =
			min(card->least_mad_size_when_added, rdma_max_mad_size(device, port));
	INIT_IB_EVENT_HANDLER(&card->events, device, on_device_event);
	ib_register_event_handler(&card->events);
	ib_set_client_data(device, &client, card);

	guard(mutex)(&running);
	list_add_tail(&card->node, &cards);
	return 0;
}

static void remove_card(struct ib_device *device, void *data)
{
	struct card *card = data;

	WRITE_ONCE(removal_start, jiffies);
	atomic_inc_return(&removals_waiting);
	scoped_guard(mutex, &running) {
		atomic_dec(&removals_waiting);
		list_del(&card->node);
	}
	ib_unregister_event_handler(&card->events);
	kfree(card);
}

static struct ib_client client = { .name = KBUILD_MODNAME, .add = add_card, .remove = remove_card };

int runner_start(const struct case_group *groups)
{
	int error = ib_register_client(&client);

	if (error)
		return error;
	all_groups = groups;
	folder = debugfs_create_dir(KBUILD_MODNAME, NULL);
	debugfs_create_file("run", 0200, folder, NULL, &run_fops);
	debugfs_create_file("report", 0400, folder, NULL, &report_fops);
	debugfs_create_file("cases", 0400, folder, NULL, &cases_fops);
	return 0;
}

void runner_stop(void)
{
	debugfs_remove(folder);
	ib_unregister_client(&client);
}
