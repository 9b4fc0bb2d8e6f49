package config

// ForkBuildAccounts returns the accounts as which any rule builds forks.
func (p *Policy) ForkBuildAccounts() (accounts []string) {
	if p == nil {
		return nil
	}
	for i := range p.rules {
		if account := p.rules[i].forkBuildAccount.value; account != "" {
			accounts = append(accounts, account)
		}
	}
	return accounts
}
