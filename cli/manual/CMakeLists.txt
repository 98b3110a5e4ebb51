pumice_commands(CLI_MANUAL CLI_COMPLETIONS SOURCES completions.c manual.c)
foreach(shell bash zsh fish)
    pumice_embed(pumice pumice.${shell})
endforeach()

install(FILES pumice.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME pumice)
install(FILES pumice.zsh DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions RENAME _pumice)
install(FILES pumice.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
if(NOT CMAKE_CROSSCOMPILING)
    set(page ${CMAKE_CURRENT_BINARY_DIR}/pumice.1)
    install(CODE "execute_process(COMMAND [[$<TARGET_FILE:pumice>]] manual OUTPUT_FILE [[${page}]]
                                  COMMAND_ERROR_IS_FATAL ANY)")
    install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
