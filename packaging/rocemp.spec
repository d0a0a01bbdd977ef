# SPDX-License-Identifier: GPL-2.0-only
# 'make rpm' builds this, and gives it the version.
%{!?_unitdir: %global _unitdir /usr/lib/systemd/system}
# The library has the soname of libibverbs, and must not pass for it.
%global __provides_exclude_from ^%{_prefix}/lib/rocemp/.*$
# binutils does not know BPF objects, and the loader needs their symbols.
%global __brp_strip %{nil}
%global __brp_strip_comment_note %{nil}
%global __brp_strip_lto %{nil}
%global debug_package %{nil}

Name:		rocemp
Version:	%{rocemp_version}
Release:	1%{?dist}
Summary:	Multipath host stack for RoCEv2
License:	GPL-2.0-only
Source0:	rocemp-%{version}.tar.gz

BuildRequires:	clang gcc llvm make pkgconf systemd-rpm-macros uthash-devel
BuildRequires:	pkgconfig(inih) pkgconfig(jansson) pkgconfig(libbpf) pkgconfig(libcurl)
BuildRequires:	pkgconfig(libibverbs) pkgconfig(libmnl) pkgconfig(libsystemd) pkgconfig(nettle)
BuildRequires:	pkgconfig(yaml-0.1)
Requires:	kmod libcurl
Recommends:	rocemp-dkms

%description
rocemp learns which UDP source port crosses which links of a fat-tree, and
picks ports so that ECMP spreads a training job's traffic without collisions.

This package has the agent, its command line and its eBPF programs.

%package dkms
Summary:	Multipath host stack for RoCEv2 (kernel module)
BuildArch:	noarch
Requires(post):	dkms
Requires(preun): dkms

%description dkms
This package has the source of rocemp's kernel module, for DKMS to build.

%prep
%setup -q

%build
%{?set_build_flags}
%make_build product

%install
make install install-dkms DESTDIR=%{buildroot} PREFIX=%{_prefix} SYSCONFDIR=%{_sysconfdir} \
	UNITDIR=%{_unitdir}

%post
%{?systemd_post:%systemd_post rocemp.service}

# An upgrade leaves the rules in force and the module loaded, for the running jobs' sake.
%preun
%{?systemd_preun:%systemd_preun rocemp.service}
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
	rocemp clear || echo 'rocemp: what could not be cleared stays until the next reboot' >&2
	systemctl stop rocemp-module.service || :
	rm -rf /run/rocemp %{_localstatedir}/lib/rocemp
fi

%postun
%{?systemd_postun_with_restart:%systemd_postun_with_restart rocemp.service}

%post dkms
[ -e /var/lib/dkms/rocemp/%{version}/source ] || dkms add -m rocemp -v %{version}
for headers in /lib/modules/*/build/Makefile; do
	[ -e "$headers" ] || continue
	kernel=$(basename "${headers%%/build/Makefile}")
	dkms install -m rocemp -v %{version} -k "$kernel" ||
		echo "rocemp-dkms: there is no module for Linux $kernel" >&2
done

%preun dkms
if [ "$1" = 0 ] && [ -d /run/systemd/system ] && [ -d /sys/module/rocemp ]; then
	rmmod rocemp || echo "rocemp-dkms: the module is still loaded; run 'rmmod rocemp'" >&2
fi
# Another release of the same version has taken this one's place in DKMS.
if [ "$1" = 0 ] || [ "$(ls -d /usr/src/rocemp-* | wc -l)" -gt 1 ]; then
	dkms remove -m rocemp -v %{version} --all || :
fi

%files
%license COPYING
%doc README.md CHANGELOG.md Documentation
%{_bindir}/rocemp
%{_prefix}/lib/rocemp
%{_datadir}/rocemp
%{_datadir}/bash-completion/completions/rocemp
%{_mandir}/man[58]/rocemp.*
%{_unitdir}/rocemp*.service
%dir %{_sysconfdir}/rocemp
%config(noreplace) %{_sysconfdir}/rocemp/rocemp.conf

%files dkms
/usr/src/rocemp-%{version}
