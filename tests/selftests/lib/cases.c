// SPDX-License-Identifier: GPL-2.0

#include <fnmatch.h>
#include <limits.h>
#include <sys/wait.h>

#include "cases.h"
#include "kselftest.h"

#define MAX_PORTS 16

void fail_at(const char *file, int line, const char *format, ...)
{
	va_list arguments;

	printf("# %s:%d: ", file, line);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
	exit(KSFT_FAIL);
}

void skip_unless(bool offered, const char *what)
{
	if (offered)
		return;
	ksft_print_msg("the card has no %s\n", what);
	exit(KSFT_SKIP);
}

static size_t add_active_ports(struct ibv_device *device, struct port *ports, size_t room)
{
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_device_attr card;
	struct ibv_port_attr port;
	size_t count = 0;

	require(context);
	require_equal(ibv_query_device(context, &card), 0);
	for (uint8_t number = 1; number <= card.phys_port_cnt && count < room; number++) {
		require_equal(ibv_query_port(context, number, &port), 0);
		if (port.state == IBV_PORT_ACTIVE && port.link_layer != IBV_LINK_LAYER_ETHERNET)
			ports[count++] = (struct port){ device, number };
	}
	require_equal(ibv_close_device(context), 0);
	return count;
}

static int by_name(const void *left, const void *right)
{
	struct ibv_device *const *first = left, *const *second = right;

	return strcmp((*first)->name, (*second)->name);
}

/* udev renames the devices of a real machine, so only the driver tells which are ours. */
static bool is_ours(const struct ibv_device *device)
{
	static const char *const drivers[] = { "rthca", "ib_mthca", "mlx4_core" };
	char link[PATH_MAX], driver[PATH_MAX];

	snprintf(link, sizeof(link), "%s/device/driver", device->ibdev_path);
	if (!realpath(link, driver))
		return false;
	for (size_t index = 0; index < COUNT(drivers); index++)
		if (!strcmp(strrchr(driver, '/') + 1, drivers[index]))
			return true;
	return false;
}

/* Chooses as find_ends does in lib.sh. */
static size_t find_ports(struct port *ports)
{
	static const char *const patterns[] = { "mthca*", "mlx4_*", "ib*" };
	int device_count = 0;
	struct ibv_device **devices = ibv_get_device_list(&device_count);
	size_t count = 0;

	if (!devices)
		return 0;
	qsort(devices, device_count, sizeof(*devices), by_name);
	for (size_t pattern = 0; pattern < COUNT(patterns); pattern++) {
		for (struct ibv_device **device = devices; *device; device++) {
			size_t active;

			if (fnmatch(patterns[pattern], (*device)->name, 0) || !is_ours(*device))
				continue;
			active = add_active_ports(*device, &ports[count], MAX_PORTS - count);
			if (device_count == 1)
				return active;
			if (active && count)
				ports[count] = ports[count + active - 1];
			count += active > 0;
		}
	}
	return count;
}

/* The first port to itself, then each to each other. */
static size_t find_routes(struct route **routes)
{
	static struct route found[MAX_PORTS * MAX_PORTS];
	struct port ports[MAX_PORTS];
	size_t port_count = find_ports(ports), count = 0;

	/* In a guest the cards are known to be there. */
	if (!port_count && getenv("VM_NODE"))
		ksft_exit_fail_msg("no port is Active\n");
	if (!port_count)
		ksft_exit_skip("needs an InfiniHost or ConnectX card with an Active port\n");
	found[count++] = (struct route){ ports[0], ports[0] };
	for (size_t from = 0; from < port_count; from++)
		for (size_t to = from + 1; to < port_count; to++)
			found[count++] = (struct route){ ports[from], ports[to] };
	*routes = found;
	return count;
}

static int outcome(const struct test_case *test, const struct route *route)
{
	pid_t child = fork();
	int status;

	require(child >= 0);
	if (!child) {
		alarm(2 * PATIENCE_SECONDS);
		test->run(route);
		exit(KSFT_PASS);
	}
	require_equal(waitpid(child, &status, 0), child);
	if (WIFSIGNALED(status))
		ksft_print_msg("%s\n", strsignal(WTERMSIG(status)));
	if (WIFEXITED(status) && WEXITSTATUS(status) == KSFT_SKIP)
		return KSFT_SKIP;
	return status ? KSFT_FAIL : KSFT_PASS;
}

int run_cases(int argc, char **argv, const struct test_case *cases, size_t count)
{
	const char *wanted = argc > 1 ? argv[1] : "*";
	struct route *routes;
	size_t route_count;
	char name[256];

	ksft_print_header();
	route_count = find_routes(&routes);
	for (const struct route *route = routes; route < routes + route_count; route++) {
		for (const struct test_case *test = cases; test < cases + count; test++) {
			snprintf(name, sizeof(name), "%s %s:%u to %s:%u", test->name,
				 route->from.device->name, route->from.number,
				 route->to.device->name, route->to.number);
			if (!fnmatch(wanted, name, 0))
				ksft_test_result_code(outcome(test, route), name, NULL);
		}
	}
	if (!ksft_test_num())
		ksft_exit_fail_msg("no case matches '%s'\n", wanted);
	ksft_set_plan(ksft_test_num());
	ksft_finished();
}
