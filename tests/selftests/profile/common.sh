# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Shared by the profile tests. Cards are named by their PCI address.
. ../lib/lib.sh

driver=/sys/bus/pci/drivers/rthca
reports=/sys/module/rthca/cards
files=/lib/firmware/rthca

# For the tests that reload the driver. Sets `cards`.
begin_in_guest() {
	in_vm || skip_all "reloads the driver, so it runs only in a guest"
	mapfile -t cards < <(pci_cards)
	mkdir -p "$files"
	begin
}

unload() {
	fabric-up --stop
	[[ ! -d /sys/module/rthca ]] || rmmod rthca
}

# reload [PARAMETER=VALUE...]. The kernel's log starts afresh.
# shellcheck disable=SC2120 # The parameters are optional.
reload() {
	unload
	dmesg --clear
	load-driver rthca "$@"
}

# rebind CARD...: probes them again, side by side. A probe may fail.
rebind() {
	local card jobs=()
	dmesg --clear
	for card; do
		{
			[[ ! -e $driver/$card ]] || echo "$card" >"$driver/unbind"
			echo "$card" >"$driver/bind" || true
		} &
		jobs+=($!)
	done
	wait "${jobs[@]}"
}

device_at() {
	local devices=("/sys/bus/pci/devices/$1"/infiniband/*)
	((${#devices[@]})) || fail "$1 has no RDMA device: $(<"$reports/$1/failure")"
	echo "${devices[0]##*/}"
}

# value_of CARD FILE: a file of its RDMA device.
value_of() {
	local value
	read -r value <"/sys/class/infiniband/$(device_at "$1")/$2"
	echo "$value"
}

# expect_profile CARD NAME=VALUE...
expect_profile() {
	local word
	for word in "${@:2}"; do
		expect_equal "${word%=*} of $1" "$(value_of "$1" "profile/${word%=*}")" "${word#*=}"
	done
}

expect_in() {
	[[ $1 == *"$2"* ]] || fail "'$2' is not in: $1"
}

expect_logged() {
	expect_in "$(dmesg)" "$1"
}

# card_in FAMILY
card_in() {
	local report
	for report in "$reports"/*; do
		[[ $(<"$report/family") != "$1" ]] || { echo "${report##*/}" && return; }
	done
	skip "needs a card of the $1 family"
}

# advertised DEVICE: what query_device gives, as lines of NAME VALUE.
advertised() {
	ibv_devinfo -v -d "$1" | awk -F '[:\t ]+' '$2 ~ /^max_/ && $3 ~ /^[0-9]+$/ && !seen[$2]++ { print $2, $3 }'
}

# agrees CARD PLAN: sysfs, and in a guest what the card was given, are as the JSON of a plan says.
agrees() {
	local device given='[]' differences
	device=$(device_at "$1")
	! in_vm || given=$(vhcactl --card "$(card_of "$device")" stats)
	differences=$(cd "/sys/class/infiniband/$device/profile" && grep . -- * |
		jq --raw-input --null-input --raw-output --argjson plan "$2" --argjson given "$given" \
			--from-file "$OLDPWD/agreement.jq")
	[[ -z $differences ]] || fail "$differences"
}
