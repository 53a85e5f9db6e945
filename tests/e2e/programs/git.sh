# shellcheck shell=bash
export GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@example.com,DATE="1000000000 +0000"}
git init -q -b main repository
cd repository || exit
cp -r /usr/include/linux/netfilter .
ln -s netfilter link
git add .
git commit -qm first
git mv netfilter/xt_mark.h moved.h
echo changed >>moved.h
git status --short
git commit -qam second
git log --format='%H %s'
git fsck --no-progress
